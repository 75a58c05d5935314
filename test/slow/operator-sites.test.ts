import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { CaddyProcess } from "../sandbox/caddy.ts";
import { call } from "../sandbox/http.ts";
import { ROOT } from "../sandbox/programs.ts";
import { inParallel, until } from "../sandbox/waiting.ts";
import { certificateFor } from "../support/certificates.ts";
import { useSandbox } from "../support/expect.ts";

/** Tenants who want the hosts of the operator's sites. */
const TENANTS = ["vscode", "www", "whoami", "blog"];

const { sandbox } = useSandbox(async (sandbox) => {
  await sandbox.boot();
  await sandbox.namespace("caddy-system");
  await inParallel(TENANTS, 4, (name) => sandbox.deploy(name).then(() => sandbox.pod(name)));
});

const ENV = { TOKEN: "token", DOMAIN: "example.com", BLOG: "blog.example.com", ANY: "*.example.com" };

/** The `:2020` site of the rendered manifests, as an operator would copy it. */
function gate({ gate, admin }) {
  const [site] = /^ *:2020 \{.*?^ {4}\}/ms.exec(
    readFileSync(join(ROOT, "eventing/manifests/caddy-router.yaml"), "utf8"),
  );
  return site
    .replace(":2020", `:${gate}`)
    .replaceAll("localhost:2019", `127.0.0.1:${admin}`)
    .replace(/\{file\.[^}]*\}/g, "{env.TOKEN}");
}

/**
 * Caddyfiles after those that people run. `ours` is the port of the server that we write into, and `theirs` the hosts
 * that its sites own. The ports `http` and `https` stand for 80 and 443.
 */
const SHAPES = {
  "a plain site on a port of its own": { ours: "plain", sites: ({ plain }) => `:${plain} {\nrespond "site {host}"\n}` },
  "http:// sites on a port of their own": {
    ours: "plain",
    theirs: ["www"],
    sites: ({ plain }) => `http://www.example.com:${plain} {\nrespond www\n}\nhttp://:${plain} {\nrespond 404\n}`,
  },
  "hosts in matchers of a plain site": {
    ours: "plain",
    theirs: ["www", "whoami"],
    sites: ({ plain }) =>
      `:${plain} {\nroute {\n@www host WWW.example.com\nrespond @www www\n@who host whoami.{env.DOMAIN}\nrespond @who who\nrespond 404\n}\n}`,
  },
  "HTTPS sites, some named by placeholders": {
    ours: "https",
    theirs: ["www", "whoami", "blog"],
    sites: () =>
      `www.example.com {\nrespond www\n}\nwhoami.{env.DOMAIN} {\nrespond who\n}\n{env.BLOG} {\nrespond blog\n}\nother.example.org {\nrespond other\n}`,
  },
  "a wildcard site, named by a placeholder": { ours: "https", sites: () => `{env.ANY} {\nrespond "any {host}"\n}` },
  "a wildcard certificate from files": {
    ours: "https",
    theirs: ["www"],
    sites: ({ files }) =>
      `*.example.com {\ntls ${files.cert} ${files.key}\n@www host www.example.com\nhandle @www {\nrespond www\n}\nrespond 404\n}`,
  },
  "the HTTP port beside HTTPS sites that it redirects to": {
    ours: "http",
    theirs: ["www"],
    sites: () => `www.example.com {\nrespond www\n}\nhttp:// {\nrespond "plain {host}"\n}`,
  },
  "HTTPS beside sites on other servers": {
    ours: "https",
    theirs: ["www", "blog"],
    sites: ({ plain }) =>
      `other.example.org {\nrespond other\n}\nwww.example.com:${plain} {\nrespond www\n}\nhttp:// {\n@blog host blog.example.com\nrespond @blog blog\n}`,
  },
  "a named route behind middleware, with error pages": {
    ours: "plain",
    sites: ({ plain }) =>
      `&(caddy-router) {\nvars unfilled true\n}\n:${plain} {\nroute {\nheader X-Site yes\n@tenants host *.example.com\ninvoke @tenants caddy-router\nerror 410\n}\nhandle_errors {\nrespond "sorry {err.status_code}"\n}\n}`,
  },
  "our admin gate, copied beside a site": {
    ours: "plain",
    sites: (ports) => `${gate(ports)}\n:${ports.plain} {\nrespond site\n}`,
  },
};

async function startCaddy(sites) {
  const ports = {};
  for (const name of ["admin", "gate", "http", "https", "plain"]) ports[name] = await sandbox.block.freePort();
  const { admin, http, https } = ports as Record<string, number>;
  const options = `admin 127.0.0.1:${admin}\nhttp_port ${http}\nhttps_port ${https}\nlocal_certs\nskip_install_trust\npersist_config off\ndefault_bind 127.0.0.1`;
  const caddyfile = `{\n${options}\n}\n${sites({ ...ports, ...(await certificateFor("*.example.com")) })}\n`;
  const caddy = await sandbox.own(new CaddyProcess(caddyfile, `http://127.0.0.1:${admin}`, "", ENV)).start();
  const servers = Object.entries<{ listen: string[] }>((await caddy.admin("GET", "/config/apps/http/servers")).json);
  const serverOn = (port: string) => servers.find(([, { listen }]) => listen[0].endsWith(`:${ports[port]}`))[0];
  return { caddy, ports: ports as Record<string, number>, serverOn };
}

/** All that a visitor can tell of an answer, the certificate included. */
async function answerAt(scheme: string, port: number, host: string) {
  let certificate;
  const options = { headers: { host }, servername: host.replace(/\.$/, ""), rejectUnauthorized: false };
  const answer = await call(`${scheme}://127.0.0.1:${port}/path`, {
    ...options,
    onSocket: (socket) => socket.once("secureConnect", () => (certificate = socket.getPeerCertificate().fingerprint)),
  }).catch(() => undefined);
  return answer && { status: answer.status, text: answer.text, location: answer.headers.location, certificate };
}

const SETTINGS = ["--base-domain", "example.com", "--namespaces", "default", "--allow-loopback-upstreams"];
const run = (command: string, adminUrl: string, server: string) =>
  sandbox.cli(
    command,
    ...SETTINGS,
    "--caddy-admin-url",
    adminUrl,
    "--caddy-server-name",
    server,
    "--caddy-admin-token",
    "token",
  );

describe("each of the operator's sites answers the same before our first write, after it, and after cleanup", {
  concurrency: 2,
}, () => {
  for (const [name, { ours, sites, theirs = [] }] of Object.entries<{ ours: string; sites; theirs?: string[] }>(
    SHAPES,
  )) {
    test(name, async () => {
      const { caddy, ports, serverOn } = await startCaddy(sites);
      const scheme = ours === "https" ? "https" : "http";
      const hosts = [
        ...theirs.flatMap((name) => [`${name}.example.com`, `${name}.example.com.`]),
        "other.example.org",
        "unknown.example.com",
        "unknown.example.com.",
      ];
      const survey = () =>
        Promise.all(
          ["gate", "http", "https", "plain"].flatMap((port) =>
            ["http", "https"].flatMap((scheme) =>
              hosts.map(async (host) => [port, scheme, host, await answerAt(scheme, ports[port], host)]),
            ),
          ),
        );
      // Caddy makes its certificates in the background.
      await until(() => {
        const count = (text: string) => caddy.process.lines.filter((line) => line.includes(text)).length;
        const managed = caddy.process.lines
          .filter((line) => line.includes("enabling automatic TLS"))
          .flatMap((line) => JSON.parse(line).domains);
        return count("certificate obtained successfully") === managed.length;
      });
      const before = await until(async () => {
        const [first, second] = [await survey(), await survey()];
        assert.deepEqual(first, second);
        return first;
      });
      assert(before.some(([port, , , answer]) => port === ours && answer));

      const synced = await run("sync", caddy.adminUrl, serverOn(ours));
      assert.equal(synced.code, 0, synced.stderr);
      await until(async () =>
        assert.match((await answerAt(scheme, ports[ours], "vscode.example.com")).text, /Hello from Pod/),
      );
      assert.deepEqual(await survey(), before);

      assert.equal((await run("cleanup", caddy.adminUrl, serverOn(ours))).code, 0);
      assert.deepEqual(await survey(), before);
      await caddy.stop();
    });
  }
});

test("we never write into the server that guards the Admin API, and say which one to name", async () => {
  const { caddy, ports, serverOn } = await startCaddy(SHAPES["our admin gate, copied beside a site"].sites);
  const before = await caddy.admin("GET", "/config/");
  const advice = new RegExp(
    `guards its Admin API.*CADDY_SERVER_NAME. Set it to ${serverOn("plain")} \\(127.0.0.1:${ports.plain}\\)`,
  );
  for (const command of ["sync", "status", "doctor"]) {
    const { code, stdout, stderr } = await run(command, `http://127.0.0.1:${ports.gate}`, serverOn("gate"));
    assert.equal(code, 1);
    assert.match(stdout + stderr, advice);
  }
  assert.equal((await run("cleanup", `http://127.0.0.1:${ports.gate}`, serverOn("gate"))).code, 0);
  assert.deepEqual(await caddy.admin("GET", "/config/"), before);
});

test("a tenant who wants a host that the operator wrote with a placeholder is told why not", async () => {
  const { caddy, serverOn } = await startCaddy(SHAPES["hosts in matchers of a plain site"].sites);
  const { stdout } = await sandbox.cli(
    "status",
    "whoami",
    ...SETTINGS,
    "--caddy-admin-url",
    caddy.adminUrl,
    "--caddy-server-name",
    serverOn("plain"),
  );
  assert.match(stdout, /HostReserved: whoami.example.com may be whoami.\{env.DOMAIN\}/);
});

test("a trailing dot does not slip past the operator's own auth for a host", async () => {
  const { caddy, ports, serverOn } = await startCaddy(
    ({ plain }) =>
      `&(caddy-router) {\nrespond 404\n}\n:${plain} {\nroute {\n@guarded host vscode.example.com\nrespond @guarded 401\ninvoke caddy-router\n}\n}`,
  );
  await run("sync", caddy.adminUrl, serverOn("plain"));
  const { status, location } = await answerAt("http", ports.plain, "www.example.com.");
  assert.deepEqual([status, location], [308, "//www.example.com/path"]);
  assert.doesNotMatch((await answerAt("http", ports.plain, "vscode.example.com.")).text, /Hello/);
});

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import http2 from "node:http2";
import net from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import tls from "node:tls";
import { call } from "../sandbox/http.ts";
import { HOME, INLINE } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { needsTable } from "../support/host-table.ts";
import { applyPolicy } from "../support/login.ts";

const { sandbox, visit, serves, answers, hasStatus } = useSandbox((sandbox) =>
  sandbox.install({ flags: ["--tls", "internal", "--allowed-domains", "default=example.org"] }),
);

const trusting = () => ({ ca: readFileSync(join(sandbox.caddy.folder, "caddy/pki/authorities/local/root.crt")) });
const onPort = (port: number) => `http://${new URL(sandbox.caddy.url).hostname}:${port}`;

test("HTTPS works under one wildcard certificate; jane.doe gets jane-doe, and a later jane-doe a conflict", async () => {
  const { metadata } = await sandbox.deploy("jane.doe");
  await sandbox.deploy("vscode");
  await serves("jane-doe", "jane.doe", trusting());
  await serves("vscode", "vscode", trusting());
  await until(() => Date.now() >= Date.parse(metadata.creationTimestamp) + 1_000);
  await sandbox.deploy("jane-doe");
  await hasStatus("jane-doe", { reason: "HostConflict" });
  await serves("jane-doe", "jane.doe", trusting());
  await answers("unknown", 404, trusting());
  assert.deepEqual(readdirSync(join(sandbox.caddy.folder, "caddy/certificates/local")), ["wildcard_.example.com"]);
});

test("a host outside the wildcard gets its own certificate, from the internal issuer too", async () => {
  const { policies } = (await sandbox.caddy.admin("GET", "/config/apps/tls/automation")).json;
  for (const { issuers } of policies) assert.deepEqual(issuers, [{ module: "internal" }]);
  await assert.rejects(visit("ide.example.org", trusting()), /alert/);
  await sandbox.annotate("vscode", { hosts: "ide.example.org" });
  await serves("ide.example.org", "vscode", trusting());
  await assert.rejects(visit("unknown.example.org", trusting()), /alert/);
});

/** Connects, has Caddy reload for this change, and only then shakes hands. Resolves to what this connection gets. */
async function statusAcrossReload(name: string, change: () => Promise<unknown>) {
  await sandbox.deploy(name);
  await serves(name, name, trusting());
  await sandbox.quiet();
  const { hostname, port } = new URL(sandbox.caddy.url);
  const socket = net.connect(Number(port), hostname);
  await once(socket, "connect");
  // Caddy accepts in order, so this answer shows that it has accepted the socket.
  await serves(name, name, trusting());
  await change();

  const host = `${name}.example.com`;
  const secure = tls.connect({ socket, servername: host, ALPNProtocols: ["h2", "http/1.1"], ...trusting() });
  try {
    await once(secure, "secureConnect");
    const options = { createConnection: () => secure };
    if (secure.alpnProtocol !== "h2") return (await call(`https://${host}`, { ...options, agent: undefined })).status;
    const session = http2.connect(`https://${host}`, options).on("error", () => {});
    return (await once(session.request(), "response"))[0][":status"];
  } catch {
    return "closed";
  } finally {
    secure.destroy();
  }
}

const removal = (name: string) => async () => {
  await sandbox.annotate(name, { enabled: "false" });
  await answers(name, 404, trusting());
  await sandbox.cli("sync", "--reload");
};

const http2Check = async () =>
  JSON.parse((await sandbox.cli("doctor", "-o", "json")).stdout).checks.find(({ check }) => check === "http2");

test("a connection that was opened before a reload does not reach a route that the reload removed", async () => {
  assert.notEqual(await statusAcrossReload("lingering", removal("lingering")), 200);
  assert.equal((await http2Check()).result, "ok");
});

test("plain HTTP is redirected", async () => {
  const { status, headers } = await call(`${onPort(8080)}/a?b`, { headers: { host: "vscode.example.com" } });
  assert.deepEqual([status, headers.location], [308, "https://vscode.example.com/a?b"]);
});

test("the admin port admits the token alone, and an empty token admits nobody", async () => {
  const ask = async (authorization?: string) =>
    (
      await until(() =>
        call(`${onPort(2020)}/config/`, { headers: authorization === undefined ? {} : { authorization } }),
      )
    ).status;
  assert.equal(await ask(`Bearer ${sandbox.token}`), 200);
  const placeholder = /\{file\.[^}]+\}/.exec(readFileSync(join(sandbox.caddy.folder, "Caddyfile"), "utf8"))[0];
  const wrong = [undefined, "", "Bearer", "Bearer ", "Bearer *", `Bearer ${sandbox.token}x`, `Bearer ${placeholder}`];
  for (const authorization of wrong) assert.equal(await ask(authorization), 401, authorization);

  const setToken = (token: string) =>
    sandbox.kube.patch("Secret", HOME, "caddy-router", { stringData: { CADDY_ADMIN_TOKEN: token } });
  await setToken("");
  await until(async () => (await ask(`Bearer ${sandbox.token}`)) === 401);
  for (const authorization of wrong) assert.equal(await ask(authorization), 401, authorization);

  await setToken("rotated\n");
  await sandbox.deploy("after-rotation");
  await serves("after-rotation", "after-rotation", trusting());
});

test("--http2 serves HTTP/2, and doctor warns about it only without a host table", async () => {
  await sandbox.apply(["--namespaces", "default", "--tls", "internal", "--http2"]);
  const { headers } = await until(async () => {
    const session = http2.connect(sandbox.caddy.url, { servername: "vscode.example.com", ...trusting() });
    const request = session.on("error", () => {}).request({ ":authority": "vscode.example.com" });
    const [headers] = await once(request, "response").finally(() => session.destroy());
    return headers[":status"] === 200 && { headers };
  });
  assert.equal(headers["x-deployment"], "default/vscode");
  const { result, detail } = await http2Check();
  assert.equal(result, INLINE ? "warn" : "ok");
  assert.match(detail, INLINE ? /old upstreams and old auth/ : /the host table makes safe/);
});

test(
  "an HTTP/2 connection on an old config follows the table, and is refused under a newer policy",
  needsTable,
  async () => {
    await until(() => sandbox.kubelet.caddies.length === 1);
    assert.equal(await statusAcrossReload("removed", removal("removed")), 404);
    const guard = async () => {
      await applyPolicy(sandbox, "default", "guard", { targetRefs: [{ name: "guarded" }], allowCIDRs: ["192.0.2.1"] });
      await answers("guarded", 403, trusting());
    };
    // Today's config would say 403, so this also shows that the connection is on the old one.
    assert.equal(await statusAcrossReload("guarded", guard), 503);
  },
);

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { call } from "../sandbox/http.ts";
import { start } from "../sandbox/processes.ts";
import { isOldCaddy, onPath } from "../sandbox/programs.ts";
import { until } from "../sandbox/waiting.ts";
import { certificateFor, issueSecret } from "../support/certificates.ts";
import { blockIn } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, deployLogin, SIGN_IN } from "../support/login.ts";

const haproxy = onPath("haproxy");

describe("behind HAProxy, set up as the docs say", { skip: !haproxy && "no haproxy on PATH" }, () => {
  let [balancer, visitor, stranger] = [];
  const flags = () => ["--trusted-proxies", `${balancer}, 192.0.2.0/24`, "--proxy-protocol", "--access-log"];

  const { sandbox, answers } = useSandbox(async (sandbox) => {
    await sandbox.boot();
    [balancer, visitor, stranger] = [8, 9, 10].map((last) => `${sandbox.block.prefix}.0.${last}`);
    await sandbox.install({ flags: flags() });
    await deployLogin(sandbox, "default");
    await applyPolicy(sandbox, "default", "office", { allowCIDRs: [visitor], auth: { forward: SIGN_IN } });
    await sandbox.deploy("vscode");
    await answers("vscode", 200, { localAddress: visitor, ...as("dev") });
  });

  /** Only addresses and paths change. Resolves to a way to visit through it. */
  async function startBalancer(marker: string, ca: string, { source = balancer, pem = "" } = {}) {
    const [file, port] = [join(sandbox.folder, `haproxy-${source}.cfg`), await sandbox.block.freePort()];
    writeFileSync(`${file}.pem`, pem);
    const config = blockIn("docs/deploying.md", marker)
      .replace("bind :443", `bind 127.0.0.1:${port}`)
      .replace("/etc/haproxy/wildcard.pem", `${file}.pem`)
      .replace(/(server caddy) \S+/, `$1 ${new URL(sandbox.caddy.url).host} source ${source}`);
    writeFileSync(file, config);
    sandbox.own(start(haproxy, ["-db", "-f", file]));
    const host = "vscode.example.com";
    return (localAddress: string, headers = {}, path = "/echo") =>
      until(() =>
        call(`https://127.0.0.1:${port}${path}`, { ca, servername: host, localAddress, headers: { host, ...headers } }),
      );
  }

  async function expectVisitorSeen(through: Awaited<ReturnType<typeof startBalancer>>) {
    const { headers } = JSON.parse((await through(visitor, as("dev").headers)).text);
    assert.deepEqual([headers["x-forwarded-for"].split(", ")[0], headers["x-forwarded-proto"]], [visitor, "https"]);
    const { location } = (await through(visitor, { accept: "text/html" })).headers;
    assert.equal(new URL(location).searchParams.get("rd"), "https://vscode.example.com/echo");
    assert.equal((await through(stranger, { ...as("dev").headers, "x-forwarded-for": visitor })).status, 403);
  }

  test("with headers, the Pod, allowCIDRs and the sign-in redirect see the visitor's address and scheme", async () => {
    const { cert, key } = await certificateFor("*.example.com");
    const through = await startBalancer("option forwardfor", cert, { pem: cert + key });
    await expectVisitorSeen(through);

    const asked = [];
    sandbox.kubelet.on(
      "request",
      ({ url, headers }) => url === SIGN_IN.path && asked.push(headers["x-forwarded-host"]),
    );
    await through(visitor, { "x-forwarded-host": "other.example.com" });
    assert.deepEqual(asked, ["vscode.example.com"]);
    const { text } = await through(visitor, { ...as("dev").headers, "x-forwarded-host": "other.example.com" });
    assert.equal(JSON.parse(text).headers["x-forwarded-host"], "vscode.example.com");
  });

  test("from anywhere else, those headers are not believed", async () => {
    const forged = as("dev", undefined, { "x-forwarded-for": visitor, "x-forwarded-proto": "https" });
    await answers("vscode", 403, { localAddress: stranger, ...forged });
    const { headers } = JSON.parse(
      (await answers("vscode", 200, { path: "/echo", localAddress: visitor, ...forged })).text,
    );
    assert.equal(headers["x-forwarded-proto"], "http");
  });

  test("the access log names the namespace and the Deployment, and has no cookie, credential or probe", async () => {
    const { headers } = as("dev", undefined, { authorization: "Bearer s3cret", "x-api-key": "s3cret" });
    await answers("vscode", 200, { path: "/logged?token=s3cret", localAddress: visitor, headers });
    const log = () => sandbox.caddy.process.lines.filter((line) => line.includes("http.log.access"));
    const line = await until(() => log().find((one) => one.includes("/logged")) ?? false);
    const { namespace, deployment, status, request } = JSON.parse(line);
    assert.deepEqual([namespace, deployment, status, request.client_ip], ["default", "vscode", 200, visitor]);
    assert.doesNotMatch(
      log().join("\n"),
      /s3cret|_oauth2_proxy|"status":200.*ready\.caddy-router|ready\.caddy-router.*"status":200/,
    );
  });

  test("with the PROXY protocol, they see the same; a trusted address may leave it out, and no other is believed", {
    skip: isOldCaddy() && "Before 2.11, allowCIDRs answers 425 behind the PROXY protocol",
  }, async () => {
    const trusting = await issueSecret(sandbox, "wildcard", "*.example.com");
    await sandbox.apply(["--namespaces", "default", "--tls-secret", "wildcard", ...flags()]);
    await until(() => sandbox.caddy.url.startsWith("https"));
    await answers("vscode", 403, { localAddress: balancer, ...trusting });
    await expectVisitorSeen(await startBalancer("send-proxy-v2", trusting.ca));
    const untrusted = await startBalancer("send-proxy-v2", trusting.ca, { source: stranger });
    assert.equal((await untrusted(visitor, as("dev").headers)).status, 403);
  });
});

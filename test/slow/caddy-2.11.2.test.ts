// Before 2.11.5, a connection in the pool of one proxy can end up at the next proxy's upstream.
import assert from "node:assert/strict";
import { Agent } from "node:http";
import { test } from "node:test";
import { STOCK_CADDY, versionOf } from "../sandbox/programs.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, deployLogin, SIGN_IN } from "../support/login.ts";

const OLD = ["--namespaces", "default", "--caddy-image", "caddy:2.11.2"];
const { sandbox, serves, routed } = useSandbox((sandbox) => sandbox.install({ flags: OLD }));

async function replaceCaddy(flags: string[]) {
  const before = sandbox.caddy;
  await sandbox.apply(flags);
  await until(() => sandbox.kubelet.caddies.length === 1 && sandbox.caddy !== before);
}

test("under load, while the table reloads, no lookup reaches a Pod and no request fails", async () => {
  await routed("vscode");
  await routed("churn");
  const urls = new Set();
  sandbox.kubelet.on("request", ({ url }) => urls.add(url));
  const answers = new Set();
  const agent = new Agent({ keepAlive: true });
  await inParallel(range(20_000), 60, async (index) => {
    if (index % 250 === 0) await sandbox.annotate("churn", { ports: String(1_000 + index) });
    const { status, headers } = await sandbox.request("vscode.example.com", { agent });
    answers.add(`${status} ${headers["x-deployment"]}`);
  });
  agent.destroy();
  assert.deepEqual([[...urls], [...answers]], [["/"], ["200 default/vscode"]]);
  assert.match((await sandbox.cli("doctor")).stdout, /host-table +ok .*with a connection for each lookup/);
});

test("no connection to the auth service is pooled, since a pooled one can lead to the Pod", async () => {
  await routed("guarded");
  await deployLogin(sandbox, "default");
  await applyPolicy(sandbox, "default", "login", { targetRefs: [{ name: "guarded" }], auth: { forward: SIGN_IN } });
  const reused = new Set();
  sandbox.kubelet.on("request", ({ deployment, reusedConnection }) => reusedConnection && reused.add(deployment));
  for (const _ of range(10)) await serves("guarded", "guarded", as("dev"));
  assert.deepEqual([...reused], ["default/guarded"]);
});

test("the Caddyfiles for --tls internal load too, and a custom host gets its certificate on demand", async () => {
  await replaceCaddy([...OLD, "--tls", "internal", "--allowed-domains", "default=example.org"]);
  await sandbox.activator.scaleToZero();
  await sandbox.annotate("vscode", { hosts: "ide.example.org" });
  await serves("ide.example.org", "vscode", { rejectUnauthorized: false });
});

test("the stock image's Caddy does keep the lookup's connections", {
  skip: versionOf("caddy") !== STOCK_CADDY && `Caddy ${STOCK_CADDY} is not there`,
}, async () => {
  await replaceCaddy(["--namespaces", "default"]);
  await serves("vscode");
  assert.match((await sandbox.cli("doctor")).stdout, /host-table +ok +\S+: In use\n/);
});

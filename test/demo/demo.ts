import { styleText } from "node:util";
import { preflight } from "../sandbox/preflight.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { onAdminPort } from "../support/host-table.ts";
import { applyPolicy, as, deployLogin, SIGN_IN } from "../support/login.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const step = (text: string) => console.log(`\n${process.stdout.isTTY ? styleText("bold", text) : text}`);
const say = (text: string) => console.log(`  ${text}`);

await preflight();
step("Start etcd, kube-apiserver, kube-controller-manager and Caddy, with stand-ins for the kubelet and Knative");
const sandbox = await new Sandbox().install({ flags: ["--sleep"] });
const { kube, activator } = sandbox;
say(`Caddy is at ${sandbox.caddy.url}`);

/** Requests the host until the answer is the expected one, and prints it. */
async function visit(host: string, status: number, { body = "", by = "", headers = {} } = {}) {
  const answer = await until(async () => {
    const answer = await sandbox.request(host, { headers });
    return answer.status === status && answer.text.includes(body) && answer;
  });
  say(`GET ${host}${by} -> ${answer.status} ${answer.headers.location ?? answer.text.trim()}`);
}

async function showAnnotation(name: string, expected: string) {
  const key = `gitspace.caddy.route.${name}`;
  await until(async () => (await kube.get("Deployment", "default", "vscode")).metadata.annotations[key] === expected);
  say(`${key}: ${expected}`);
}

step("Create the Deployment vscode");
const { loads } = sandbox.caddy;
await sandbox.deploy("vscode");
const first = await sandbox.pod("vscode");
await visit("vscode.example.com", 200, { body: first.name });
await showAnnotation("url", "vscode.example.com");

step("Replace its Pod");
await first.delete();
await visit("vscode.example.com", 200, { body: (await sandbox.pod("vscode", first)).name });
say(`GET /id/k8s-default-vscode -> ${JSON.stringify((await onAdminPort(sandbox, "/id/k8s-default-vscode")).json)}`);
say(`The host table took both changes, and the proxy reloaded ${sandbox.caddy.loads - loads} times`);

step("Make it private to its owner, with a RoutePolicy and a stand-in for oauth2-proxy");
await deployLogin(sandbox, "default");
await sandbox.annotate("vscode", { owner: "dev@example.com" });
const OWNERS_ONLY = { auth: { forward: { ...SIGN_IN, ownership: {} } } };
await applyPolicy(sandbox, "default", "owners", OWNERS_ONLY);
await visit("vscode.example.com", 302, { by: " from a browser", headers: { accept: "text/html" } });
await visit("vscode.example.com", 200, { by: " as dev@example.com", ...as("dev@example.com") });
await visit("vscode.example.com", 403, { by: " as qa@example.com", ...as("qa@example.com") });

step("Delete the policy, which closes the workspace instead of opening it");
await kube.delete("RoutePolicy", "default", "owners");
await visit("vscode.example.com", 503, { body: "nothing checks who may enter" });
await showAnnotation("reason", "OwnerNotChecked");
const { code, stdout } = await sandbox.cli("doctor");
say(`caddy-router doctor exits with ${code}, and lists ${/^owners .*\n +(.*)/m.exec(stdout)[1]}`);
await applyPolicy(sandbox, "default", "owners", OWNERS_ONLY);
await visit("vscode.example.com", 200, { by: " as dev@example.com, with the policy back", ...as("dev@example.com") });

step("Let it sleep after 5 idle seconds, and wake it with a request");
if (needsActivityRecords.skip) say(`Left out: ${needsActivityRecords.skip}`);
else {
  await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
  const pings = keepPinging(sandbox);
  await sleepChecks(sandbox).fallsAsleep("vscode");
  await pings.stop();
  await showAnnotation("reason", "Sleeping");
  await activator.scaleToZero();
  say("Its Pod is gone, and the function is at zero");
  await visit("vscode.example.com", 200, { by: " as dev@example.com", ...as("dev@example.com") });
}

step("Stop it by hand");
await sandbox.scale("vscode", 0);
await visit("vscode.example.com", 404);
await showAnnotation("reason", "ScaledToZero");

step("Delete it");
await sandbox.remove("vscode");
await sandbox.quiet();
await visit("vscode.example.com", 404);

step("Let the function scale to zero");
activator.idleMs = 1_000;
await sandbox.relay.ping();
say(`Idle for a second, it was stopped and exited with code ${await activator.process.exited}`);
await sandbox.stop();

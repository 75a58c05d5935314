import { parseArgs } from "node:util";
import { preflight } from "../sandbox/preflight.ts";
import { program } from "../sandbox/programs.ts";
import { Sandbox } from "../sandbox/sandbox.ts";

const PING_EVERY_MS = 5 * 60_000;

const { values } = parseArgs({ options: { manual: { type: "boolean" } } });
// npm keeps the flag for itself in `npm run sandbox --manual`.
const manual = values.manual ?? process.env.npm_config_manual === "true";

await preflight();
console.log("Starting the sandbox…");
const sandbox = await new Sandbox().install();
const { activator, relay, caddy, plane } = sandbox;
if (manual) {
  await sandbox.quiet();
  relay.drop = () => true;
  // While it is awake, the function would follow the cluster by itself.
  activator.idleMs = 0;
  await activator.scaleToZero();
} else {
  setInterval(() => void relay.ping(), PING_EVERY_MS);
}

const sample = "eventing/samples/deployment-added.json";
console.log(`
The sandbox is up. ${manual ? "The relay and the ping are off and the function stops after each event, so only your own events change routes." : "Events flow by themselves."}
In another terminal, in this folder:

  export KUBECONFIG=${plane.kubeconfig} PATH="${program("kubectl").replace(/\/kubectl$/, "")}:$PATH"
  kubectl apply -f eventing/samples/vscode.yaml
  kubectl rollout status deployment/vscode

  # Send an event, with either of these:
  func invoke --target ${activator.url} --content-type application/cloudevents+json --file ${sample}
  curl -sS ${activator.url} -H 'Content-Type: application/cloudevents+json' -d @${sample}

  curl -sS ${caddy.url} -H 'Host: vscode.example.com'
  node dist/main.js status

The function's log follows. Ctrl-C stops everything.
`);
activator.logs.length = 0;
setInterval(() => {
  for (const line of activator.logs.splice(0)) console.log(line);
}, 100);

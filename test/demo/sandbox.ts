import { parseArgs } from "node:util";
import { preflight } from "../sandbox/preflight.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { prepareSignIn } from "../sandbox/sign-in-recipe.ts";
import { keepPinging } from "../support/sleep.ts";
import { plainInstructions, privateInstructions } from "./instructions.ts";

const USAGE = `Usage: npm run sandbox -- [flag]

Starts a Kubernetes API server, Caddy and the function on loopback, and prints the lines to try.

  --private   Also start an identity provider, and allow sleep: for a code-server and a preview that are private and sleep
  --manual    Deliver no events, so that only those you send change routes
  --help      Show this`;

const FLAGS = {
  manual: { type: "boolean" },
  private: { type: "boolean" },
  help: { type: "boolean", short: "h" },
} as const;

function readFlags() {
  try {
    const { values } = parseArgs({ options: FLAGS });
    // npm keeps the flag for itself in `npm run sandbox --manual`.
    const isSet = (name: keyof typeof FLAGS) => values[name] ?? process.env[`npm_config_${name}`] === "true";
    if (isSet("manual") && isSet("private")) throw new Error("--manual and --private do not go together.");
    return { help: values.help, manual: isSet("manual"), isPrivate: isSet("private") };
  } catch (error) {
    console.error(`${error.message}\n\n${USAGE}`);
    process.exit(2);
  }
}

const { help, manual, isPrivate } = readFlags();
if (help) {
  console.log(USAGE);
  process.exit();
}

await preflight();
console.log("Starting the sandbox…");
const sandbox = new Sandbox();
await (isPrivate
  ? prepareSignIn(sandbox, { flags: ["--sleep", "--statefulsets"], namespaces: ["preview"] })
  : sandbox.install());
const { activator, relay } = sandbox;
if (manual) {
  await sandbox.quiet();
  relay.drop = () => true;
  // While it is awake, the function would follow the cluster by itself.
  activator.idleMs = 0;
  await activator.scaleToZero();
} else {
  keepPinging(sandbox, isPrivate ? 5_000 : 5 * 60_000);
}

console.log(`\n${isPrivate ? privateInstructions(sandbox) : plainInstructions(sandbox, manual)}`);
console.log(`\nThe function's log follows. Ctrl-C stops everything, and so does kill ${process.pid}.\n`);
activator.logs.length = 0;
setInterval(() => {
  for (const line of activator.logs.splice(0)) console.log(line);
}, 100);

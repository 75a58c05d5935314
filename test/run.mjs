// Makes a fresh clone ready, then runs a script (`demo/demo.ts`), or folders and files of tests
// (`--test unit e2e/wake.test.ts`).
import { execFileSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { run } from "node:test";
import { spec } from "node:test/reporters";

/** These spend most of their time waiting for a timeout or an idle time. They start first, so that no core idles at the end. */
const WAITING = /sleep|wake|stale-hosts|host-table|slow-auth|long-holds|one-thing-broken|sign-out/;

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function filesIn(name) {
  const path = `test/${name.replace(/^test\//, "")}`;
  if (path.endsWith(".ts")) return [path];
  return readdirSync(path)
    .filter((file) => file.endsWith(".test.ts"))
    .map((file) => `${path}/${file}`);
}

/** Resolves to whether all have passed. */
async function runTests(files) {
  const isSlow = files.some((file) => file.startsWith("test/slow/"));
  // Once, before the test files start side by side.
  const { preflightSlow, preflightWithStockCaddy } = await import("./sandbox/preflight.ts");
  if (files.some((file) => !file.startsWith("test/unit/"))) await preflightWithStockCaddy();
  if (isSlow) await preflightSlow();
  await (await import("./sandbox/pool.ts")).startPool();

  const exiting = new AbortController();
  process.on("exit", () => exiting.abort());
  // Node 20 has no `execArgv` option, and passes on this process's own.
  const execArgv = ["--import", "tsx"];
  process.execArgv.push(...execArgv);
  const events = run({
    files: files.toSorted((a, b) => WAITING.test(b) - WAITING.test(a)),
    // Many of the slow tests keep a core busy, where the others mostly wait.
    concurrency: Number(process.env.TEST_CONCURRENCY ?? (isSlow ? 3 : 5)),
    execArgv,
    signal: exiting.signal,
  });
  let passed = true;
  events.on("test:fail", () => {
    passed = false;
  });
  await pipeline(events, new spec(), process.stdout);
  return passed;
}

if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  execFileSync("npm", ["ci", "--include=dev"], { stdio: "inherit" });
}
await import("../build.mjs");
(await import("tsx/esm/api")).register();

const [first, ...names] = process.argv.slice(2);
if (first === "--test") {
  process.exit((await runTests(names.flatMap(filesIn))) ? 0 : 1);
} else {
  process.argv.splice(2, 1);
  await import(`./${first}`);
}

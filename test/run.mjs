// Makes a fresh clone ready, then runs a script (`demo/demo.ts`) or folders of tests (`--test unit e2e`).
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  execFileSync("npm", ["ci", "--include=dev"], { stdio: "inherit" });
}
await import("../build.mjs");
(await import("tsx/esm/api")).register();

const [first, ...folders] = process.argv.slice(2);
if (first === "--test") {
  // Once, before the test files start side by side.
  const { preflightSlow, preflightWithStockCaddy } = await import("./sandbox/preflight.ts");
  if (folders.some((folder) => folder !== "unit")) await preflightWithStockCaddy();
  if (folders.includes("slow")) await preflightSlow();
  const files = folders
    .flatMap((folder) => readdirSync(`test/${folder}`).map((file) => `test/${folder}/${file}`))
    .filter((file) => file.endsWith(".test.ts"));
  // The slow tests each keep a core busy, where the others mostly wait.
  const concurrency = folders.includes("slow") ? 2 : 3;
  const options = ["--import", "tsx", "--test", `--test-concurrency=${concurrency}`, "--test-reporter=spec"];
  const runner = spawn(process.execPath, [...options, ...files], { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => runner.kill(signal));
  const [code] = await once(runner, "exit");
  process.exit(code ?? 1);
} else {
  process.argv.splice(2, 1);
  await import(`./${first}`);
}

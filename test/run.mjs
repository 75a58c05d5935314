// Makes a fresh clone ready, then runs a script (`demo/demo.ts`) or folders of tests (`--test unit e2e`).
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  execFileSync("npm", ["ci", "--include=dev"], { stdio: "inherit" });
}
await import("../build.mjs");
(await import("tsx/esm/api")).register();

const [first, ...folders] = process.argv.slice(2);
if (first === "--test") {
  // Once, before the test files start side by side.
  if (folders.some((folder) => folder !== "unit"))
    await (await import("./sandbox/preflight.ts")).preflightWithStockCaddy();
  if (folders.includes("slow")) await (await import("./sandbox/preflight.ts")).olderCaddies();
  const files = folders.flatMap((folder) => readdirSync(`test/${folder}`).map((file) => `test/${folder}/${file}`));
  // The slow tests each keep a core busy, where the others mostly wait.
  let { code, failed } = await runTests(
    files.filter((file) => file.endsWith(".test.ts")),
    folders.includes("slow") ? 2 : 3,
  );
  if (code !== 0 && failed.length > 0 && process.env.RERUN_FAILED) {
    console.log(`\nRunning again, one at a time: ${failed.join(", ")}`);
    ({ code } = await runTests(failed, 1));
  }
  process.exit(code);
} else {
  process.argv.splice(2, 1);
  await import(`./${first}`);
}

async function runTests(files, concurrency) {
  const list = join(tmpdir(), `caddy-router-failed-${process.pid}`);
  const reporters = Object.entries({ spec: "stdout", "./test/failed-files.mjs": list }).flatMap(([reporter, to]) => [
    `--test-reporter=${reporter}`,
    `--test-reporter-destination=${to}`,
  ]);
  const options = ["--import", "tsx", "--test", `--test-concurrency=${concurrency}`, ...reporters];
  const runner = spawn(process.execPath, [...options, ...files], { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => runner.kill(signal));
  const [code] = await once(runner, "exit");
  const failed = [...new Set(readFileSync(list, "utf8").split("\n").filter(Boolean))];
  rmSync(list);
  // A failure outside any test file cannot be run again, so then nothing is.
  return { code: code ?? 1, failed: failed.every((file) => file.endsWith(".test.ts")) ? failed : [] };
}

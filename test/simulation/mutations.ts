// Shows that the convergence test can fail: takes one safeguard at a time out of a copy of the source.
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, temporaryFolder } from "../sandbox/processes.ts";
import { ROOT } from "../sandbox/programs.ts";

const MUTATIONS: Record<string, Array<[file: string, from: RegExp, to: string]>> = {
  "no If-Match": [["caddy/admin.ts", /"if-match": etag,/, ""]],
  "no clean pass": [
    ["reconcile/replica.ts", /recheck = pass\.write === "none"/, 'recheck = ["none", "applied"].includes(pass.write)'],
    ["reconcile/replica.ts", /done = write === "none"/, 'done = ["none", "applied"].includes(write)'],
  ],
  "no revision token": [["reconcile/pass.ts", /revision: randomUUID\(\)/, 'revision: "fixed"']],
  "Kubernetes read before Caddy": [
    ["reconcile/pass.ts", /const \{ snapshot, seen \} = await/, "let { snapshot, seen } = await"],
    [
      "reconcile/pass.ts",
      /this\.#remember\(snapshot, seen\);/,
      `snapshot = await this.#caddy.read();
       seen.plan = (await import("../plan/plan.ts")).plan({ ...snapshot, rules: settings, view: seen.view });
       $&`,
    ],
  ],
};

for (const [name, edits] of Object.entries(MUTATIONS)) {
  const copy = temporaryFolder();
  for (const entry of ["functions", "test", "package.json"])
    cpSync(join(ROOT, entry), join(copy, entry), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  for (const [file, from, to] of edits) {
    const path = join(copy, "functions", file);
    const source = readFileSync(path, "utf8");
    if (!from.test(source)) throw new Error(`${file} no longer has ${from}`);
    writeFileSync(path, source.replace(from, to));
  }
  const { stdout } = await run(
    process.execPath,
    ["--import", "tsx", "--test-reporter=tap", "test/unit/convergence.test.ts"],
    { cwd: copy },
  );
  const caught = /seed \d+: (Caddy differs[^\n']*|a write took [^\n']*)/.exec(stdout)?.[0];
  console.log(`${name}: ${caught ? `caught at ${caught}` : "NOT CAUGHT"}`);
  if (!caught) process.exitCode = 1;
}

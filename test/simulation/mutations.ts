// Shows that the simulation can fail: takes one safeguard at a time out of a copy of the source.
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, temporaryFolder } from "../sandbox/processes.ts";
import { ROOT } from "../sandbox/programs.ts";
import type { SCENARIOS } from "./scenarios.ts";

interface Mutation {
  edit: [file: string, from: RegExp, to: string];
  scenario: keyof typeof SCENARIOS;
  /** What the simulation must complain of. */
  symptom: RegExp;
}

const MAX_SEEDS = 200;

const MUTATIONS: Record<string, Mutation> = {
  "no If-Match": {
    edit: ["caddy/admin/api.ts", /"if-match": etag,/, ""],
    scenario: "one instance converges with no ping despite late writes",
    symptom: /restored an older state|Caddy differs/,
  },
  "no fresh revision": {
    edit: ["controller/replica.ts", /\+\+this\.#writes\}@\$\{Date\.now\(\)/, "0"],
    scenario: "late writes do not come back when a Pod flaps",
    symptom: /Caddy differs/,
  },
  "no write after an unknown outcome": {
    edit: ["controller/replica.ts", / && !this\.#unconfirmed/, ""],
    scenario: "late writes do not come back when a Pod flaps",
    symptom: /Caddy differs/,
  },
  "a cache overwrites a newer one": {
    edit: ["controller/replica.ts", /!this\.#mayReplace\(.*?\)/, "false"],
    scenario: "two instances converge with no ping despite unsteady watches",
    symptom: /restored an older state/,
  },
  "an old instance takes Caddy back": {
    edit: ["controller/controller.ts", /sync\.empty \|\| overdue\.includes\(sync\.name\)/, "true"],
    scenario: "an instance that renders differently falls silent after a redeploy",
    symptom: /the old instance wrote/,
  },
  "no catching up before the reply": {
    edit: ["controller/controller.ts", /this\.#cache\.catchUp\(.*?\)/, "false"],
    scenario: "one instance answers no event ahead of its unsteady watches",
    symptom: /answered too soon|with every event answered/,
  },
  "no fresh read of policies": {
    edit: ["kube/cache.ts", /RoutePolicy\.list\(/, "Promise.resolve("],
    scenario: "one instance answers no event ahead of its unsteady watches",
    symptom: /reachable without its policy/,
  },
  "a failed read deletes routes": {
    edit: ["plan/fit.ts", /unreadableRoutes\(state, held\)/, "[]"],
    scenario: "one instance converges with no ping despite every fault",
    symptom: /took away a route/,
  },
};

function mutatedCopy([file, from, to]: Mutation["edit"]) {
  const copy = temporaryFolder();
  for (const entry of ["functions", "test", "package.json"])
    cpSync(join(ROOT, entry), join(copy, entry), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  const path = join(copy, "functions", file);
  const source = readFileSync(path, "utf8");
  if (!from.test(source)) throw new Error(`${file} no longer has ${from}`);
  writeFileSync(path, source.replace(from, to));
  return copy;
}

/** The first seed at which a scenario fails in this folder, and why. */
async function firstFailure(cwd: string, scenario: string, seeds: Record<string, string>) {
  const options = ["--import", "tsx", "--test-reporter=tap", `--test-name-pattern=^${scenario}$`];
  const env = { ...process.env, SEED: "", ...seeds };
  const { stdout } = await run(process.execPath, [...options, "test/slow/convergence.test.ts"], { cwd, env });
  const [, seed, complaint] = /seed (\d+): (.*?)['"]?$/m.exec(stdout) ?? [];
  return seed ? { seed, complaint } : undefined;
}

async function check({ edit, scenario, symptom }: Mutation) {
  const failure = await firstFailure(mutatedCopy(edit), scenario, { SEEDS: String(MAX_SEEDS) });
  if (!failure) return "NOT CAUGHT";
  const { seed, complaint } = failure;
  if (!symptom.test(complaint)) return `WRONG SYMPTOM at seed ${seed}: ${complaint}`;
  if (await firstFailure(ROOT, scenario, { SEED: seed })) return `SEED ${seed} FAILS WITHOUT THE MUTATION`;
  return `caught at seed ${seed}: ${complaint}`;
}

for (const [name, mutation] of Object.entries(MUTATIONS)) {
  const result = await check(mutation);
  console.log(`${name}: ${result}`);
  if (!result.startsWith("caught")) process.exitCode = 1;
}

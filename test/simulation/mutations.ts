// Shows that the simulation can fail: takes one safeguard at a time out of a copy of the source.
// An argument picks the mutations whose names contain it.
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, temporaryFolder } from "../sandbox/processes.ts";
import { ROOT } from "../sandbox/programs.ts";
import type { ScenarioName } from "./scenarios.ts";
import type { SLEEP_SCENARIOS } from "./sleep/scenarios.ts";

interface Mutation {
  edit: [file: string, from: RegExp, to: string];
  scenario: ScenarioName | { sleep: keyof typeof SLEEP_SCENARIOS };
  /** What the simulation must complain of. */
  symptom: RegExp;
}

const MAX_SEEDS = 200;

const MUTATIONS: Record<string, Mutation> = {
  "no If-Match": {
    edit: ["caddy/api.ts", /"if-match": etag,/, ""],
    scenario: "inline: one instance converges with no ping despite late writes",
    symptom: /restored an older state|Caddy differs|operator's routes changed/,
  },
  "no fresh revision": {
    edit: ["routing/replica.ts", /\+\+this\.#writes\}@\$\{Date\.now\(\)/, "0"],
    scenario: "inline: late writes do not come back when a Pod flaps",
    symptom: /Caddy differs/,
  },
  "no write after an unknown outcome": {
    edit: ["routing/next-write.ts", /!intact \|\| hasUnconfirmedWrite/, "!intact"],
    scenario: "inline: late writes do not come back when a Pod flaps",
    symptom: /Caddy differs/,
  },
  "a cache overwrites a newer one": {
    edit: ["routing/next-write.ts", /listedAt >= firstSeenAt/, "true"],
    scenario: "inline: two instances converge with no ping despite unsteady watches",
    symptom: /restored an older state/,
  },
  "an old instance takes Caddy back": {
    edit: ["routing/replica.ts", /!demand\.takesOver/, "false"],
    scenario: "inline: an instance that renders differently falls silent after a redeploy",
    symptom: /the old instance wrote/,
  },
  "no catching up before the reply": {
    edit: ["routing/loop.ts", /this\.cache\.catchUp\(.*?\)/, "false"],
    scenario: "inline: one instance answers no event ahead of its unsteady watches",
    symptom: /answered too soon|with every event answered/,
  },
  "no fresh read of policies": {
    edit: ["kube/cache.ts", /RoutePolicy\.list\(/, "Promise.resolve("],
    scenario: "inline: one instance answers no event ahead of its unsteady watches",
    symptom: /reachable without its policy/,
  },
  "a failed read deletes routes": {
    edit: ["plan/fit.ts", /\.\.\.hiddenRoutes\(state, served\)/, ""],
    scenario: "inline: one instance converges with no ping despite every fault",
    symptom: /took away a route/,
  },
  "an owner that no policy checks closes nothing": {
    edit: ["plan/hosts.ts", /!effective\.liftsOwnerCheck/, "false"],
    scenario: "table: no Deployment with an owner is served unchecked, despite every fault",
    symptom: /served unchecked/,
  },
  "no If-Match on the table": {
    edit: ["caddy/table.ts", /`, base\.etag/, '`, ""'],
    scenario: "table: one instance converges with no ping despite late writes",
    symptom: /restored an older state|Caddy differs/,
  },
  "the proxy does not refuse an unknown config id": {
    edit: ["render/handlers.ts", /when\(noneOf\(varIs\(VARS\.config, \.\.\.stages.*/, ""],
    scenario: "table: config ids come and go",
    symptom: /unknown config id was served/,
  },
  "the table is written before the proxy has the ids": {
    edit: ["routing/next-write.ts", /toProxy \?\? toTable/, "toTable ?? toProxy"],
    scenario: "table: config ids come and go",
    symptom: /config id that the proxy lacks/,
  },
  "an empty proxy is pointed at the table before that is written": {
    edit: ["routing/next-write.ts", /toTable \?\? toProxy/, "toProxy ?? toTable"],
    scenario: "table: a restarted proxy is filled with no ping",
    symptom: /served a stale row|proxy lacks/,
  },
  "every request reloads the proxy": {
    edit: ["routing/request.ts", /takesOver: true, reload,/, "takesOver: true, reload: true,"],
    scenario: "table: late writes do not come back when a Pod flaps",
    symptom: /reloaded needlessly/,
  },
  "sleep: only one member's requests count": {
    edit: ["sleep/idleness.ts", /\.\.\.uses\.map\(\(\{ requestAt \}\) => requestAt\)/, "uses[0].requestAt"],
    scenario: { sleep: "groups sleep and wake on a slow network" },
    symptom: /was in use/,
  },
  "sleep: a stream under way does not count": {
    edit: ["caddy/activity.ts", /underWay > 0/, "false"],
    scenario: { sleep: "groups sleep and wake on a slow network" },
    symptom: /was in use/,
  },
  "sleep: no second look at the activity": {
    edit: [
      "sleep/decide.ts",
      /\{ idle, allAsleep \}\) => allAsleep && idle/,
      '{ on, allAsleep }) => allAsleep && on === "check"',
    ],
    scenario: { sleep: "groups sleep and wake on a slow network" },
    symptom: /was in use/,
  },
  "sleep: a group that is half awake stays so": {
    edit: ["sleep/decide.ts", /running: isDown/, "running: false"],
    scenario: { sleep: "groups sleep and wake though instances are killed" },
    symptom: /stranded|never fell asleep/,
  },
  "sleep: every member wakes to one replica": {
    edit: ["sleep/store.ts", /raw, slept\.replicas\)/, "raw, 1)"],
    scenario: { sleep: "groups sleep and wake on a slow network" },
    symptom: /was woken to 1/,
  },
};

function mutatedCopy([file, from, to]: Mutation["edit"]) {
  const copy = temporaryFolder();
  for (const entry of ["functions", "eventing", "test", "package.json"])
    cpSync(join(ROOT, entry), join(copy, entry), { recursive: true });
  for (const entry of ["node_modules", ".sandbox"]) symlinkSync(join(ROOT, entry), join(copy, entry));
  const path = join(copy, "functions", file);
  const source = readFileSync(path, "utf8");
  if (!from.test(source)) throw new Error(`${file} no longer has ${from}`);
  writeFileSync(path, source.replace(from, to));
  return copy;
}

function testOf(scenario: Mutation["scenario"]): [name: string, file: string] {
  if (typeof scenario === "string") return [scenario, "convergence"];
  return [scenario.sleep, "sleep-simulation"];
}

/** The first seed at which a scenario fails in this folder, and why. */
async function firstFailure(cwd: string, scenario: Mutation["scenario"], seeds: Record<string, string>) {
  const [name, file] = testOf(scenario);
  const options = ["--import", "tsx", "--test-reporter=tap", `--test-name-pattern=^${name}$`];
  const env = { ...process.env, SEED: "", ...seeds };
  const { stdout } = await run(process.execPath, [...options, `test/slow/${file}.test.ts`], { cwd, env });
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
  if (!name.includes(process.argv[2] ?? "")) continue;
  const result = await check(mutation);
  console.log(`${name}: ${result}`);
  if (!result.startsWith("caught")) process.exitCode = 1;
}

import assert from "node:assert/strict";
import { test } from "node:test";
import { diff } from "../../functions/plan/route.ts";
import { renderInlineRoute } from "../../functions/render/inline.ts";
import { parseRoutes } from "../../functions/render/parse.ts";
import { policiesOf, renderTable } from "../../functions/render/table.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import { deployment, policy, service } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { greedy, mostOf } from "../support/greedy.ts";
import { checkingOwners, oldestFirst, planOf, SETTINGS } from "../support/planning.ts";

const settings = { ALLOWED_DOMAINS: "default=example.org" };
const reasonsOf = (planned, name: string) => planned.refusalsOf(name).map(({ reason }) => reason);
const podsOf = () => [{ name: "pod", address: "192.0.2.1", ready: true, createdAt: 0, ports: [] }];

test("3,000 ordinary workspaces in one namespace pass no budget", () => {
  const annotations = {
    owner: "firstname.lastname@example.com",
    ports: "3000, 5173, 8000, 8080, 9229",
    paths: "/api=workspace-0:8000",
    share: "reviewer.one@example.com, 3000=group:team-frontend, 5173=signed-in",
  };
  const workspaces = range(3_000).map((index) => deployment(`workspace-${index}`.padEnd(46, "x"), { annotations }));
  const sleep = policy("sleep", { sleep: { after: "1h" } });
  const { routes } = planOf([...workspaces, ...checkingOwners(), sleep], { podsOf });
  assert.equal(routes.size, 3_000 * 7);
});

test("the largest Deployment loses its extras first, however old it is, and says why", () => {
  const largest = greedy("default", "largest-of-them-all", "ports");
  const others = range(40).map((index) => greedy("default", `big-${index}`, "ports"));
  const planned = planOf(oldestFirst([largest, ...others, ...checkingOwners()]), { settings });
  assert.deepEqual([reasonsOf(planned, "largest-of-them-all"), reasonsOf(planned, "big-0")], [["OverBudget"], []]);
  assert.deepEqual(planned.routeAt("largest-of-them-all").access.users, []);
});

test("policies that combine in too many ways close further hosts before any main host", () => {
  const names = range(12).map((index) => `app-${index}`);
  const ports = range(12).map((index) => 3_000 + index);
  const objects = [
    ...names.map((name) => deployment(name, { annotations: { ports: ports.join() } })),
    ...names.map((name, index) => policy(name, { targetRefs: [{ name }], maxRequestBody: `${index + 1}Mi` })),
    ...ports.map((sectionName) =>
      policy(`port-${sectionName}`, { targetRefs: names.map((name) => ({ name, sectionName })), startingPage: true }),
    ),
  ];
  const planned = planOf(oldestFirst(objects));
  const closed = [...planned.routes.values()].filter(({ config }) => config.answer === "blocked");
  assert.equal(planned.routes.size - closed.length, 128);
  assert(closed.every(({ id }) => /:\d+$/.test(id)));
  assert.deepEqual([reasonsOf(planned, "app-0"), reasonsOf(planned, "app-11")], [[], ["OverBudget"]]);
});

test("shared paths and long texts come back whole from a table and from an inline map", () => {
  const { hosts, paths, share } = mostOf("site", "api");
  const objects = [
    deployment("site", { annotations: { owner: '"{a} "', hosts, paths } }),
    deployment("api", {
      annotations: { owner: "Émile", share: `${share},group:Équipe`.slice(40), "paths-from": "site" },
    }),
    deployment("team", { annotations: { owner: "group:a", share: "signed-in" } }),
    policy("sleep", { sleep: { after: "1h" } }),
    ...checkingOwners(),
  ];
  const { routes } = planOf(objects, { settings });
  assert.equal(routes.size, 22 + 20 * 20);
  const options = { ...parseSettings([SETTINGS]), tableAddress: "unix//table" };
  const table = renderTable({ routes, revision: "r", resyncDue: { at: 1_800_000_000, unread: {} } }, options);
  const inline = [renderInlineRoute(routes, { revision: "r", isRecent: true }, options)];
  const policies = new Map(JSON.parse(JSON.stringify([...policiesOf(routes, options)])));
  for (const rendered of [table, inline])
    assert.deepEqual(diff(routes, parseRoutes(JSON.parse(JSON.stringify(rendered)), policies as never).routes), []);
});

const withLabels = (object, labels) => {
  object.spec.template.metadata.labels = { ...object.spec.template.metadata.labels, ...labels };
  return object;
};
const MANY_LABELS = Object.fromEntries(range(200).map((index) => [`label-${index}`, "x"]));

test("a Service counts only the first 100 labels, and may expose a private Deployment that has more", () => {
  const via = (name: string) => deployment(name, { annotations: { mode: "service" } });
  const [late] = planOf([
    withLabels(via("web"), MANY_LABELS),
    service("web", { selector: { "label-199": "x" } }),
  ]).refusalsOf("web");
  assert.match(late.message, /by their first 100 labels/);

  const ide = withLabels(deployment("ide", { annotations: { owner: "dev" } }), { ...MANY_LABELS, tier: "web" });
  const objects = [withLabels(via("web"), { tier: "web" }), service("web", { selector: { tier: "web" } }), ide];
  assert.match(planOf(objects).refusalsOf("web")[0].message, /may also select the Pods of ide/);
  assert.deepEqual(planOf([via("web"), service("web"), ide]).refusalsOf("web"), []);
});

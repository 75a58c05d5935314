import assert from "node:assert/strict";
import { test } from "node:test";
import { parseRoute } from "../../functions/caddy/parse.ts";
import { renderRoute } from "../../functions/caddy/render.ts";
import { toWorkload } from "../../functions/cluster/objects.ts";
import { keyOf } from "../../functions/plan/model.ts";
import { plan } from "../../functions/plan/plan.ts";
import { EVERYTHING, NOTHING } from "../../functions/plan/scope.ts";
import { OPEN_SITE } from "../../functions/plan/site.ts";
import { EMPTY_TABLE, ownerOf } from "../../functions/plan/table.ts";
import { emptyView } from "../../functions/plan/view.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import { deployment, split } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { hostileText } from "../support/hostile.ts";

const rules = parseSettings([
  { BASE_DOMAIN: "example.com", NAMESPACES: "*", HOST_LABEL: "host", ALLOWED_DOMAINS: "default=example.org" },
]);
const STAMP = { revision: "r", pending: NOTHING };

const pod = (address: string, createdAt = 0) => ({
  name: address,
  address,
  createdAt,
  ready: true,
  hostNetwork: false,
  ports: [],
});

function workload(key: string, options = {}, pods = [pod("192.0.2.1")]) {
  const [namespace, name] = split(key);
  return { ...toWorkload(deployment(name, { namespace, ...options }) as never), pods };
}

function planFor(workloads, table = EMPTY_TABLE, failures = []) {
  const view = {
    ...emptyView(),
    scope: EVERYTHING,
    failures,
    workloads: new Map(workloads.map((one) => [keyOf(one), one])),
  };
  const planned = plan({ rules, view, table, site: OPEN_SITE } as never);
  return { ...planned, verdicts: [...planned.verdicts.values()] };
}

test("loopback, link-local, unspecified and malformed addresses are refused", () => {
  const unsafe = [
    "127.0.0.1",
    "::1",
    "::ffff:127.0.0.1",
    "169.254.1.1",
    "fe80::1",
    "0.0.0.0",
    "::",
    "{env.HOME}",
    "localhost",
  ];
  for (const address of unsafe) {
    const { table, verdicts } = planFor([workload("web", {}, [pod(address)])]);
    assert.deepEqual([table.routes, verdicts[0].refusals[0].reason], [[], "UnsafeAddress"], address);
  }
  assert.equal(planFor([workload("web", {}, [pod("2001:db8::1")])]).table.routes[0].upstream, "[2001:db8::1]:8089");
});

test("of several Ready Pods the newest wins", () => {
  const pods = [pod("192.0.2.9", 1), pod("192.0.2.2", 3), pod("192.0.2.3", 2)];
  assert.equal(planFor([workload("web", {}, pods)]).table.routes[0].upstream, "192.0.2.2:8089");
});

test("no two Deployments share an id, and each id tells its owner", () => {
  const { routes } = planFor([workload("a-b/c"), workload("a/b-c", { annotations: { ports: "80" } })]).table;
  assert.deepEqual(
    routes.map(({ id }) => [id, ownerOf(id)]),
    [
      ["k8s-a_b-c", "a-b/c"],
      ["k8s-a-b-c", "a/b-c"],
      ["k8s-a-b-c:80", "a/b-c"],
    ],
  );
});

test("at equal age namespace and name decide, and the loser gets no further host either", () => {
  const { routes } = planFor([workload("b/web", { annotations: { ports: "80" } }), workload("a/web")]).table;
  assert.deepEqual(
    routes.map(({ id }) => id),
    ["k8s-a-web"],
  );
});

test("nobody takes the host of a Deployment whose namespace cannot be read", () => {
  const { table } = planFor([workload("b/web")]);
  const { changes, verdicts } = planFor([workload("a/web")], table, [{ namespace: "b", part: "workloads" }]);
  assert.deepEqual([changes, verdicts[0].refusals[0].reason], [[], "HostConflict"]);
});

test("a table comes back whole from Caddy's JSON, which does not depend on its order", () => {
  const workloads = range(3_000).map((index) =>
    workload(`w-${index}`, { annotations: index % 99 ? {} : { hosts: `a.b.w${index}.example.org` } }),
  );
  const { table } = planFor(workloads);
  const rendered = renderRoute(table, STAMP, "24h");
  assert.deepEqual(planFor(workloads, parseRoute(JSON.parse(JSON.stringify(rendered))).table).changes, []);
  assert.deepEqual(renderRoute({ ...table, routes: table.routes.toReversed() }, STAMP, "24h"), rendered);
});

test("generated annotations and labels give only plain hosts, distinct ids, or a reason", () => {
  const random = seeded(11);
  const text = () => hostileText(random);
  for (const _ of range(3_000)) {
    const annotations = {
      ports: text(),
      hosts: `${text()}.example.org,${text()}`,
      [random.pick(["default.port", "mode", "enabled", "other"])]: text(),
    };
    const { table, verdicts } = planFor([
      workload("web", { annotations, labels: random.chance(0.3) ? { host: text() } : {} }),
    ]);
    assert(table.routes.length > 0 || verdicts[0].refusals.length > 0);
    assert.equal(new Set(table.routes.map(({ id }) => id)).size, table.routes.length);
    for (const { host, upstream } of table.routes)
      assert.match(`${host} ${upstream}`, /^([a-z0-9-]+\.)*example\.(com|org) 192\.0\.2\.1:\d+$/);
    assert.equal(parseRoute(renderRoute(table, STAMP, "24h")).table.routes.length, table.routes.length);
  }
});

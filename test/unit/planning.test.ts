import assert from "node:assert/strict";
import { test } from "node:test";
import { toWorkload } from "../../functions/kube/objects.ts";
import { fit, NO_OPERATOR_HOSTS } from "../../functions/plan/fit.ts";
import { plan } from "../../functions/plan/plan.ts";
import { refusalsOf } from "../../functions/plan/result.ts";
import { diff, workloadOf } from "../../functions/plan/route.ts";
import { renderInlineRoute } from "../../functions/render/inline.ts";
import { parseRoutes } from "../../functions/render/parse.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import { deployment, split } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { hostileText } from "../support/hostile.ts";

const rules = parseSettings([
  { BASE_DOMAIN: "example.com", NAMESPACES: "*", HOST_LABEL: "host", ALLOWED_DOMAINS: "default=example.org" },
]);
const render = (routes) => renderInlineRoute(routes, { revision: "r", isRecent: true }, rules);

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
  return {
    workload: { ...toWorkload(deployment(name, { namespace, ...options }) as never, rules), uid: key },
    pods,
  };
}

const stateOf = (workloads, failures = []) => ({
  workloads: workloads.map(({ workload }) => workload),
  pods: new Map(workloads.map(({ workload, pods }) => [workload.uid, pods])),
  podAt: new Map(),
  services: new Map(),
  policies: [],
  failures,
});

function planFor(workloads, held = new Map(), failures = []) {
  const planned = plan(stateOf(workloads, failures) as never, rules);
  const { routes: byId, results } = fit(planned, { routes: held, operatorHosts: NO_OPERATOR_HOSTS });
  return { byId, routes: [...byId.values()], changes: diff(held, byId), refusals: results.map(refusalsOf) };
}

test("a plan makes again only the results of the Deployments that changed", () => {
  const workloads = range(3).map((index) => workload(`w-${index}`));
  const before = plan(stateOf(workloads) as never, rules).results;
  workloads[1].pods = [pod("192.0.2.7")];
  const after = plan(stateOf(workloads) as never, rules).results;
  assert.deepEqual(
    after.map((result, index) => result === before[index]),
    [true, false, true],
  );
  assert.equal(after[1].hosts[0].route.upstream, "192.0.2.7:8089");
});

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
    const { routes, refusals } = planFor([workload("web", {}, [pod(address)])]);
    assert.deepEqual([routes, refusals[0][0].reason], [[], "UnsafeAddress"], address);
  }
  assert.equal(planFor([workload("web", {}, [pod("2001:db8::1")])]).routes[0].upstream, "[2001:db8::1]:8089");
});

test("of several Ready Pods the newest wins", () => {
  const pods = [pod("192.0.2.9", 1), pod("192.0.2.2", 3), pod("192.0.2.3", 2)];
  assert.equal(planFor([workload("web", {}, pods)]).routes[0].upstream, "192.0.2.2:8089");
});

test("no two Deployments share an id, and each id tells its owner", () => {
  const { routes } = planFor([workload("a-b/c"), workload("a/b-c", { annotations: { ports: "80" } })]);
  assert.deepEqual(
    routes.map(({ id }) => [id, workloadOf(id)]),
    [
      ["k8s-a_b-c", "a-b/c"],
      ["k8s-a-b-c", "a/b-c"],
      ["k8s-a-b-c:80", "a/b-c"],
    ],
  );
});

test("at equal age namespace and name decide, and the loser gets no further host either", () => {
  const { routes } = planFor([workload("b/web", { annotations: { ports: "80" } }), workload("a/web")]);
  assert.deepEqual(
    routes.map(({ id }) => id),
    ["k8s-a-web"],
  );
});

test("nobody takes the host of a Deployment whose namespace cannot be read", () => {
  const { byId } = planFor([workload("b/web")]);
  const { changes, refusals } = planFor([workload("a/web")], byId, [{ namespace: "b", part: "workloads" }]);
  assert.deepEqual([changes, refusals[0][0].reason], [[], "HostConflict"]);
});

test("the routes come back whole from Caddy's JSON, which does not depend on their order", () => {
  const workloads = range(3_000).map((index) =>
    workload(`w-${index}`, { annotations: index % 99 ? {} : { hosts: `a.b.w${index}.example.org` } }),
  );
  const { byId } = planFor(workloads);
  const rendered = render(byId);
  assert.deepEqual(planFor(workloads, parseRoutes([JSON.parse(JSON.stringify(rendered))]).routes).changes, []);
  assert.deepEqual(render(new Map([...byId].reverse())), rendered);
});

test("generated annotations and labels give only plain hosts, distinct ids, or a reason", () => {
  const random = seeded(11);
  const text = () => hostileText(random);
  for (const _ of range(3_000)) {
    const annotations = {
      ports: text(),
      hosts: `${text()}.example.org,${text()}`,
      [random.pick(["default.port", "mode", "enabled", "unknown"])]: text(),
    };
    const { byId, routes, refusals } = planFor([
      workload("web", { annotations, labels: random.chance(0.3) ? { host: text() } : {} }),
    ]);
    assert(routes.length > 0 || refusals[0].length > 0);
    assert.equal(new Set(routes.map(({ id }) => id)).size, routes.length);
    for (const { host, upstream, config } of routes)
      assert.match(
        `${host} ${upstream || config.answer}`,
        /^([a-z0-9-]+\.)*example\.(com|org) (192\.0\.2\.1:\d+|wrongPort)$/,
      );
    assert.equal(parseRoutes([render(byId)]).routes.size, routes.length);
  }
});

test("in a namespace that cannot be read, a path whose address has passed to a stranger leads nowhere, and not to its host", () => {
  const web = workload("a/web", { annotations: { paths: "/api=api" } });
  const api = workload("a/api", { annotations: { "paths-from": "web" } }, [pod("192.0.2.2")]);
  const routes = parseRoutes([render(planFor([web, api]).byId)]).routes;
  const state = {
    ...stateOf([], [{ namespace: "a", part: "workloads" }]),
    podAt: new Map([["192.0.2.2", { namespace: "b" }]]),
  };
  const kept = fit(plan(state as never, rules), { routes, operatorHosts: NO_OPERATOR_HOSTS }).routes;
  assert.deepEqual([...kept.values()].map(({ id, upstream }) => [id, upstream]).sort(), [
    ["k8s-a-web", "192.0.2.1:8089"],
    ["k8s-a-web:~api", ""],
  ]);
});

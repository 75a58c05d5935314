import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, namespace, policy, service, split } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { checkingOwners, oldestFirst, planOf } from "../support/planning.ts";

const IDE = deployment("ide", {
  labels: { tier: "ide", prototype: "no" },
  ports: { main: 8089, web: 3000 },
  annotations: { ports: "3000" },
});
const REF = { name: "ide" };

const NAMESPACE = namespace("default", { team: "a" });
const selector = { matchLabels: { tier: "ide" }, matchExpressions: [{ key: "canary", operator: "DoesNotExist" }] };
const namespaceSelector = { matchExpressions: [{ key: "team", operator: "In", values: ["a", "b"] }] };

/** The namespace, the target and the selectors of a policy, by how far it reaches. */
const REACH = {
  cluster: ["platform"],
  byName: ["platform", REF],
  exception: ["platform", { ...REF, namespace: "default" }],
  portException: ["platform", { ...REF, namespace: "default", sectionName: "web" }],
  exceptionElsewhere: ["platform", { ...REF, namespace: "other" }],
  namespace: ["default"],
  deployment: ["default", REF],
  port: ["default", { ...REF, group: "apps", kind: "Deployment", sectionName: "3000" }],
  namedPort: ["default", { ...REF, sectionName: "web" }],
  otherDeployment: ["default", { name: "web" }],
  otherNamespace: ["other"],
  namespaces: ["platform", undefined, { namespaceSelector }],
  labelled: ["platform", undefined, { selector }],
  both: ["platform", undefined, { selector, namespaceSelector }],
  namedThere: ["platform", REF, { namespaceSelector }],
  selector: ["default", undefined, { selector }],
  otherLabels: ["default", undefined, { selector: { matchLabels: { tier: "ide", prototype: "yes" } } }],
  otherNamespaces: ["platform", REF, { namespaceSelector: { matchLabels: { team: "b" } } }],
};

function policyAt(reach: string, name: string, spec: object) {
  const [namespace, ref, selectors] = REACH[reach];
  return policy(name, { targetRefs: ref && [ref], ...selectors, ...spec }, namespace);
}

/** Policies, oldest first, with `!` for `enforce`. Then the index of the winner at the main port and at port 3000. */
const WINNERS: Array<[string, number | undefined, number | undefined]> = [
  ["cluster", 0, 0],
  ["cluster namespace", 1, 1],
  ["namespace cluster", 0, 0],
  ["cluster namespace deployment", 2, 2],
  ["cluster namespace deployment port", 2, 3],
  ["namedPort", undefined, 0],
  ["otherDeployment otherNamespace exceptionElsewhere", undefined, undefined],
  ["cluster cluster", 0, 0],
  ["namespace namespace", 0, 0],
  ["deployment deployment", 0, 0],
  ["namedPort port", undefined, 0],
  ["cluster namespace deployment! port", 2, 2],
  ["cluster namespace! deployment! port", 1, 1],
  ["cluster! namespace! deployment! port", 0, 0],
  ["port deployment cluster!", 2, 2],
  ["namespace namespace! deployment", 0, 0],
  ["cluster! byName", 0, 0],
  ["byName cluster!", 0, 0],
  ["byName namespace", 1, 1],
  ["cluster! exception", 1, 1],
  ["cluster! exception port", 1, 1],
  ["cluster! exception portException", 1, 2],
  ["cluster! exceptionElsewhere", 0, 0],
  ["cluster exception namespace", 2, 2],
  ["otherLabels otherNamespaces", undefined, undefined],
  ["cluster namespaces", 1, 1],
  ["cluster namespaces labelled", 2, 2],
  ["labelled both", 1, 1],
  ["both namedThere", 1, 1],
  ["labelled byName", 1, 1],
  ["cluster byName namespaces", 0, 0],
  ["both exception", 1, 1],
  ["cluster! namespaces labelled", 0, 0],
  ["byName namespaces!", 1, 1],
  ["namespaces! labelled namespace exception", 3, 3],
  ["both namespace", 1, 1],
  ["namespace selector", 1, 1],
  ["selector deployment", 1, 1],
  ["namespace! selector", 0, 0],
];

for (const [policies, ...winners] of WINNERS) {
  test(`of ${policies}, the winners are ${winners.map((index) => index ?? "none").join(" and ")}`, () => {
    // The names sort against the ages, so that a name cannot be what decides.
    const objects = policies.split(" ").map((word, index) =>
      policyAt(word.replace("!", ""), `p${9 - index}`, {
        enforce: word.endsWith("!"),
        requestHeaders: { set: { "X-Index": String(index) } },
      }),
    );
    const { routeAt } = planOf(oldestFirst([NAMESPACE, IDE, ...objects]));
    assert.deepEqual(
      ["ide", "ide-3000"].map((host) => routeAt(host).config.requestHeaders?.set["X-Index"]),
      winners.map((index) => index?.toString()),
    );
  });
}

for (const [wider, narrower] of [
  ["cluster", "labelled"],
  ["namespaces", "both"],
  ["cluster", "selector"],
  ["namespace", "selector"],
]) {
  test(`${narrower} replaces neither the auth nor the allowCIDRs of ${wider}, and its status says so`, () => {
    const { routeAt, conditionOf } = planOf([
      NAMESPACE,
      IDE,
      policyAt(wider, "wide", { allowCIDRs: ["192.0.2.0/24"], auth: { none: {} }, maxRequestBody: 1 }),
      policyAt(narrower, "narrow", { allowCIDRs: ["0.0.0.0/0"], auth: { none: {} }, maxRequestBody: 2 }),
    ]);
    const { allowCIDRs, maxRequestBody } = routeAt("ide").config;
    assert.deepEqual([allowCIDRs, maxRequestBody], [["192.0.2.0/24"], 2]);
    assert.match(conditionOf("narrow", "Overridden").message, /allowCIDRs comes from .*wide; auth comes from .*wide/);
  });
}

test("each field is decided by itself, and enforce binds only the fields that its policy sets", () => {
  const { resultOf, conditionOf } = planOf([
    IDE,
    policyAt("cluster", "wide", { enforce: true, allowCIDRs: ["10.0.0.0/8"] }),
    policyAt("namespace", "team", { maxRequestBody: "1Ki", startingPage: true }),
    policyAt("deployment", "own", { allowCIDRs: ["0.0.0.0/0"], maxRequestBody: "2Ki" }),
  ]);
  assert.deepEqual(resultOf("ide").hosts[0].effective.origins, {
    allowCIDRs: { policy: "platform/wide", level: "cluster", enforced: true },
    maxRequestBody: { policy: "default/own", level: "deployment", enforced: false },
    startingPage: { policy: "default/team", level: "namespace", enforced: false },
  });
  assert.equal(conditionOf("wide", "Overridden"), undefined);
  assert.match(conditionOf("team", "Overridden").message, /maxRequestBody comes from RoutePolicy default\/own/);
  assert.match(conditionOf("own", "Overridden").message, /allowCIDRs comes from RoutePolicy platform\/wide/);
  assert.match(conditionOf("own", "Accepted").message, /does not apply in full/);
});

for (const [reach, loser, winner] of [
  ["byName", "open", "owners"],
  ["exception", "owners", "open"],
]) {
  test(`beside a newer policy that reaches ${reach}, the status of ${loser} says that it loses`, () => {
    const open = policyAt(reach, "open", { auth: { none: {} } });
    const { conditionOf } = planOf(oldestFirst([IDE, ...checkingOwners(), open]));
    assert.match(
      conditionOf(loser, "Overridden").message,
      new RegExp(`auth comes from RoutePolicy platform/${winner}`),
    );
    assert.equal(conditionOf(winner, "Overridden"), undefined);
  });
}

const NO_SERVICE = { auth: { forward: { service: "none", port: 80 } } };

/** A policy that cannot be applied, the hosts that it closes, and what its own status says. */
const BROKEN: Array<[string, object, string[], RegExp]> = [
  ["a missing Service", policyAt("namespace", "p", NO_SERVICE), ["ide", "ide-3000", "web"], /does not exist/],
  ["the same for one port", policyAt("port", "p", NO_SERVICE), ["ide-3000"], /does not exist/],
  ["the same in an exception", policyAt("exception", "p", NO_SERVICE), ["ide", "ide-3000"], /does not exist/],
  ["the same in an exception for a namesake", policyAt("exceptionElsewhere", "p", NO_SERVICE), [], /does not exist/],
  ["an unknown field", policyAt("deployment", "p", { rateLimit: 1 }), ["ide", "ide-3000"], /spec.rateLimit/],
  [
    "a port that the Deployment lacks",
    policy("p", { targetRefs: [{ ...REF, sectionName: "renamed" }] }),
    ["ide", "ide-3000"],
    /applies to its targets/,
  ],
  [
    "a tenant's ref to another namespace",
    policy("p", { targetRefs: [{ ...REF, namespace: "default" }] }, "other"),
    [],
    /only a policy in POLICY_NAMESPACE/,
  ],
];

for (const [name, broken, closed, status] of BROKEN) {
  test(`${name} closes ${closed.join(", ") || "nothing"}`, () => {
    const { routeAt, conditionOf } = planOf([IDE, deployment("web"), broken]);
    const isClosed = (host: string) => routeAt(host).config.answer === "blocked";
    assert.deepEqual(["ide", "ide-3000", "web"].filter(isClosed), closed);
    assert.match(conditionOf("p", "Accepted").message, status);
  });
}

const signIn = (reach: string, name: string, ...stripCookies: string[]) => [
  service(name, {}, REACH[reach][0]),
  policyAt(reach, name, { auth: { forward: { service: name, port: 8089, stripCookies } } }),
];
const [WIDE, LOCAL] = [signIn("cluster", "sso", "wide"), signIn("namespace", "door", "local")];

/** The cookies that a Deployment's Pod does not get, and those that its auth service does not get. */
const COOKIES: Array<[string, object[], string, string[], string[]]> = [
  ["no policy", [], "ide", [], []],
  ["a wide policy", WIDE, "ide", ["wide"], []],
  ["a wide policy that is lifted", [...WIDE, policyAt("deployment", "p", { auth: { none: {} } })], "ide", ["wide"], []],
  ["a policy for a neighbour", signIn("otherDeployment", "door", "local"), "ide", ["local"], []],
  ["a policy of another namespace", signIn("otherNamespace", "door", "local"), "ide", [], []],
  ["both policies", [...WIDE, ...LOCAL], "ide", ["local", "wide"], ["wide"]],
  ["both policies", [...WIDE, ...LOCAL], "door", ["wide"], ["wide"]],
  ["both policies", [...WIDE, ...LOCAL], "platform/sso", [], []],
  [
    "a tenant's claim to the wide cookie",
    [...WIDE, ...signIn("namespace", "door", "wide")],
    "door",
    ["wide"],
    ["wide"],
  ],
  ["an older exception", [...signIn("exception", "second", "wide"), ...WIDE], "platform/sso", [], []],
];

for (const [situation, policies, key, ...expected] of COOKIES) {
  test(`the cookies that are stripped for ${key} under ${situation}`, () => {
    const [namespace, name] = split(key);
    const { config } = planOf(oldestFirst([deployment(name, { namespace }), ...policies])).routeAt(name);
    assert.deepEqual([config.stripCookies ?? [], config.auth?.forward?.stripCookies ?? []], expected);
  });
}

test("more than 32 cookies to strip close the host", () => {
  const reasonWith = (count: number) => {
    const policies = range(count).flatMap((index) => signIn("namespace", `door-${index}`, `cookie-${index}`));
    return planOf([IDE, ...policies]).refusalsOf("ide")[0]?.reason;
  };
  assert.deepEqual([32, 33].map(reasonWith), [undefined, "PolicyNotApplied"]);
});

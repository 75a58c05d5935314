import assert from "node:assert/strict";
import { test } from "node:test";
import { canGoStale } from "../../functions/plan/staleness.ts";
import { deployment, policy, service } from "../sandbox/objects.ts";
import { SECRET_HASH } from "../support/expect.ts";
import { checkingOwners, FORWARD, planOf } from "../support/planning.ts";

const IDE = deployment("ide", { annotations: { owner: "dev", ports: "3000", "paths-from": "web" } });
const WEB = deployment("web", { annotations: { paths: "/ide=ide" } });
const LOGINS = ["default", "platform"].map((namespace) => service("login", {}, namespace));
const [NONE, BASIC] = [{ none: {} }, { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } }];

const local = (auth: object, ref = undefined) => policy("local", { auth, targetRefs: ref && [ref] });
const wide = (auth: object, ref = undefined) => policy("wide", { auth, targetRefs: ref && [ref] }, "platform");
const answersOf = ({ routeAt }) => ["ide", "ide-3000", "web/ide"].map((place) => routeAt(place)?.config.answer);

const [CLOSED, SERVED] = [Array(3).fill("unchecked"), Array(3).fill("proxy")];

const POLICIES: Array<[string, object[], string[]]> = [
  ["no policy", [], CLOSED],
  ["a policy without auth", [policy("pages", { startingPage: true, sleep: { after: "1h" } })], CLOSED],
  ["an address range alone", [policy("office", { targetRefs: [{ name: "ide" }], allowCIDRs: ["10.0.0.0/8"] })], CLOSED],
  ["forward auth without ownership", [wide({ forward: FORWARD })], CLOSED],
  ["the same for this Deployment", [local({ forward: FORWARD }, { name: "ide" })], CLOSED],
  ["none for the namespace", [local(NONE)], CLOSED],
  ["basic for every namespace", [wide(BASIC)], CLOSED],
  ["none for this name in every namespace", [wide(NONE, { name: "ide" })], CLOSED],
  ["none for the namespace, which replaces a check", [...checkingOwners(), local(NONE)], CLOSED],
  ["ignoreOwner: false", [wide({ ...NONE, ignoreOwner: false })], CLOSED],
  ["ownership", checkingOwners(), SERVED],
  ["none for this Deployment", [local(NONE, { name: "ide" })], SERVED],
  ["basic for this Deployment", [local(BASIC, { name: "ide" })], SERVED],
  ["none for this name and namespace", [wide(NONE, { name: "ide", namespace: "default" })], SERVED],
  ["none for one port", [local(NONE, { name: "ide", sectionName: 3000 })], ["unchecked", "proxy", "unchecked"]],
  ["ignoreOwner beside forward auth", [wide({ forward: FORWARD, ignoreOwner: true })], SERVED],
  ["ignoreOwner in a policy that loses", [wide({ ...NONE, ignoreOwner: true }), local(BASIC)], CLOSED],
];

for (const [name, policies, expected] of POLICIES) {
  test(`an owner under ${name}: ${expected.join(", ")}`, () => {
    assert.deepEqual(answersOf(planOf([IDE, WEB, ...LOGINS, ...policies])), expected);
  });
}

const KEYS: Array<[string, object, string]> = [
  ["a share alone", { annotations: { share: "qa" } }, "unchecked"],
  ["a blank owner", { annotations: { owner: " " } }, "unchecked"],
  ["an owner that is too long", { annotations: { owner: "x".repeat(300) } }, "unchecked"],
  ["gitspace.caddy.onwer", { annotations: { onwer: "dev" } }, "unchecked"],
  ["gitspace.caddy.shared-with", { annotations: { "shared-with": "qa" } }, "unchecked"],
  ["a label", { labels: { "gitspace.caddy/Owner": "dev" } }, "unchecked"],
  ["an owner on the Pod template", { podAnnotations: { "gitspace.caddy.owner": "dev" } }, "unchecked"],
  ["an owner after five other slips", { annotations: { a: "", b: "", c: "", d: "", e: "", owners: "" } }, "unchecked"],
  ["gitspace.io/owner", { labels: { "gitspace.io/owner": "dev" } }, "unchecked"],
  ["caddy.gitspace.owner", { podAnnotations: { "caddy.gitspace.owner": "dev" } }, "unchecked"],
  ["gitspace.caddy.default.onwer", { annotations: { "default.onwer": "dev" } }, "unchecked"],
  ["gitspace.app.io/managed-by", { labels: { "gitspace.app.io/managed-by": "caddy" } }, "proxy"],
  ["another key that is misspelt", { annotations: { prots: "3000", "shutdown-after": "1h" } }, "proxy"],
  ["another program's owner", { labels: { owner: "dev", "example.com/owner": "dev" } }, "proxy"],
];

for (const [name, options, expected] of KEYS) {
  test(`without a policy, ${name}: ${expected}`, () => {
    assert.equal(planOf([deployment("ide", options)]).routeAt("ide").config.answer, expected);
  });
}

test("a closed host has no wake token, so it wakes for nobody", () => {
  const { routeAt } = planOf([IDE, WEB, policy("sleep", { sleep: { after: "1h" } })]);
  assert.deepEqual(
    ["ide", "web/ide", "web"].map((place) => Boolean(routeAt(place).token)),
    [false, false, true],
  );
});

test("the login host stays open though its Deployment has an owner", () => {
  const login = deployment("login", { namespace: "platform", annotations: { owner: "ops" } });
  const { answer, auth } = planOf([login, ...checkingOwners()]).routeAt("login").config;
  assert.deepEqual([answer, auth], ["proxy", undefined]);
});

test("while policies cannot be read, a host that gains an owner closes, and a checked or lifted one stays", () => {
  const failures = [{ namespace: "default", part: "policies" }];
  const afterwards = (before: object[]) =>
    answersOf(planOf([IDE, WEB], { held: planOf([...before, WEB]).routes as never, failures }));
  assert.deepEqual(afterwards([deployment("ide", { annotations: { ports: "3000" } })]), CLOSED);
  assert.deepEqual(afterwards([IDE, ...checkingOwners()]).slice(0, 2), ["proxy", "proxy"]);
  assert.deepEqual(afterwards([IDE, local(NONE, { name: "ide" })]), SERVED);
});

test("service mode does not lead into the Pods of another private Deployment, even its owner's", () => {
  const reasonWith = (annotations: object) => {
    const web = deployment("web", { annotations: { mode: "service", ...annotations } });
    const objects = [web, deployment("ide", { annotations: { owner: "dev" } })];
    for (const { spec } of objects) Object.assign(spec.template.metadata.labels, { chart: "both" });
    const wide = service("web", { selector: { chart: "both" } });
    const open = policy("open", { targetRefs: [{ name: "web" }], auth: NONE });
    return planOf([...objects, wide, open, ...checkingOwners()]).refusalsOf("web")[0]?.reason;
  };
  assert.deepEqual([{}, { owner: "eve" }, { owner: "Dev" }].map(reasonWith), Array(3).fill("ServiceRefused"));
});

test("while a namespace's Pods cannot be read, a host that gains an owner closes", () => {
  const failures = [{ namespace: "default", part: "workloads" }];
  const held = planOf([deployment("ide", { annotations: { ports: "3000", "paths-from": "web" } }), WEB])
    .routes as never;
  const { routeAt } = planOf([IDE, WEB], { held, failures });
  assert.deepEqual([...answersOf({ routeAt }), routeAt("web").config.answer], [...CLOSED, "proxy"]);
});

test("a login host that leads to a Pod's address closes at the deadline, since it gets everyone's cookie", () => {
  const { routeAt } = planOf([deployment("login", { namespace: "platform" }), ...checkingOwners()]);
  assert(canGoStale(routeAt("login").config));
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { decide } from "../../functions/sleep/decide.ts";
import { groupsOf } from "../../functions/sleep/group.ts";
import { deployment, policy, prefixed, service, statefulSet } from "../sandbox/objects.ts";
import { checkingOwners, oldestFirst, planOf } from "../support/planning.ts";

const planned = (objects, options = {}) =>
  planOf(oldestFirst(objects), { settings: { STATEFULSETS: "true" }, ...options });
const reasonsOf = (plan, key = "statefulset/db") => plan.refusalsOf(key).map(({ reason }) => reason);
const ASKS = { annotations: { enabled: "true" } };

for (const [annotations, answer, reasons, role] of [
  [{}, undefined, ["NotEnabled"], "none"],
  [{ "default.port": "5432", ports: "3000" }, undefined, ["NotEnabled"], "none"],
  [{ enabled: " True " }, "proxy", [], "manager"],
  [{ owner: "dev" }, "unchecked", ["OwnerNotChecked"], "manager"],
  [{ owner: " ", share: "qa" }, undefined, ["NotEnabled"], "none"],
  [{ owner: "dev", enabled: "false" }, undefined, ["NotEnabled"], "none"],
  [{ enabled: "maybe" }, undefined, ["InvalidAnnotation"], "manager"],
  [{ enable: "true" }, undefined, ["NotEnabled", "UnknownAnnotation"], "manager"],
] as const) {
  test(`a StatefulSet with ${JSON.stringify(annotations)}`, () => {
    const plan = planned([statefulSet("db", { annotations })]);
    assert.deepEqual(
      [plan.routeAt("db")?.config.answer, reasonsOf(plan), plan.resultOf("statefulset/db").role],
      [answer, reasons, role],
    );
  });
}

const withMetadata = (object, more) => ({ ...object, metadata: { ...object.metadata, ...more } });
const MAY = { annotations: { "keep-awake": "false" } };
const NO_VOLUME = { volumeClaimTemplates: [] };
const OPERATOR = [{ apiVersion: "acid.zalan.do/v1", kind: "Postgresql", name: "db", uid: "1" }];
const CLAIMING = { template: { spec: { volumes: [{ persistentVolumeClaim: { claimName: "db" } }] } }, ...NO_VOLUME };

for (const [what, db, why] of [
  ["with one replica and a volume", statefulSet("db"), undefined],
  ["with a claim in its Pod template", statefulSet("db", {}, CLAIMING), undefined],
  ["with three replicas", statefulSet("db", { replicas: 3 }), /3 replicas.*keep-awake to "false"/],
  ["with three replicas that may", statefulSet("db", { replicas: 3, ...MAY }), undefined],
  ["without a volume", statefulSet("db", {}, NO_VOLUME), /no persistent volume/],
  ["without a volume that may", statefulSet("db", MAY, NO_VOLUME), undefined],
  [
    "whose volumes go with its Pods",
    statefulSet("db", MAY, { persistentVolumeClaimRetentionPolicy: { whenScaled: "Delete" } }),
    /deletes its volumes/,
  ],
  ["of an operator", withMetadata(statefulSet("db", MAY), { ownerReferences: OPERATOR }), /"Postgresql\/db" controls/],
] as const) {
  test(`a StatefulSet ${what} ${why ? "stays awake, and says why" : "sleeps with its group"}`, () => {
    const plan = planned([db, deployment("site"), policy("sleep", { sleep: { after: "1h", together: true } })]);
    const [, refusal] = plan.refusalsOf("statefulset/db");
    assert.equal(plan.resultOf("statefulset/db").sleep === undefined, Boolean(why));
    assert.match(refusal?.message ?? "", why ?? /^$/);
  });
}

test("one with a host that may not sleep stays in its group, and wakes it", () => {
  const plan = planned([
    statefulSet("api", ASKS, NO_VOLUME),
    statefulSet("db"),
    policy("sleep", { sleep: { after: "1h", together: true } }),
  ]);
  Object.assign(plan.resultOf("statefulset/db").workload, { sleep: "asleep", replicas: 0 });
  const [group] = groupsOf([plan.resultOf("statefulset/api"), plan.resultOf("statefulset/db")]);
  const { action, why } = decide(group, { on: "sync", now: 0 }).at(-1);
  assert.deepEqual([action, why], ["wake", "since statefulset/api may not sleep"]);
});

test("one without a route is left alone under a broken policy, and keeps no Deployment awake", () => {
  assert.equal(planned([statefulSet("db"), policy("broken", { sleep: {} })]).resultOf("statefulset/db").role, "none");
  const plan = planned([
    statefulSet("db"),
    service("db"),
    deployment("site"),
    policy("sleep", { sleep: { after: "1h" } }),
  ]);
  assert.equal(Object(plan.resultOf("site").sleep).needsTogether, false);
});

const reported = (object, status) =>
  withMetadata(object, { annotations: { ...object.metadata.annotations, ...prefixed(status) } });
const PUBLISHED = { "route.url": "web.example.com", "route.synced-at": "2027-01-01T00:00:00Z" };
const STOPPED = { "route.reason": "ScaledToZero", "route.synced-at": "2027-01-01T00:00:00Z" };
const [SET, PLAIN] = [statefulSet("web", { namespace: "a", ...ASKS }), deployment("web", { namespace: "b" })];
const servedBy = (object) => ({ held: planned([object]).routes });

for (const [what, objects, options, holder] of [
  ["one that does not ask blocks nobody", [statefulSet("web", { namespace: "a" }), PLAIN], {}, "b/web"],
  ["a younger one gains nothing by a forged status", [PLAIN, reported(SET, PUBLISHED)], {}, "b/web"],
  ["of two new ones, the older wins", [SET, PLAIN], {}, "a/statefulset/web"],
  ["an older StatefulSet does not take what is served", [SET, PLAIN], servedBy(PLAIN), "b/web"],
  ["nor with a forged status", [reported(SET, PUBLISHED), reported(PLAIN, PUBLISHED)], servedBy(PLAIN), "b/web"],
  ["nor while Caddy is empty", [SET, reported(PLAIN, PUBLISHED)], {}, "b/web"],
  ["nor from one that is stopped", [SET, reported(deployment("web", { replicas: 0 }), STOPPED)], {}, undefined],
  [
    "nor from another StatefulSet",
    [SET, statefulSet("web", ASKS)],
    servedBy(statefulSet("web", ASKS)),
    "default/statefulset/web",
  ],
  [
    "and a Deployment does not take a StatefulSet's",
    [SET, reported(PLAIN, PUBLISHED)],
    servedBy(SET),
    "a/statefulset/web",
  ],
] as const) {
  test(`a conflict over a host: ${what}`, () =>
    assert.equal(planned(objects, options).routeAt("web")?.workload, holder));
}

test("a ref without a kind means the Deployment, in a policy, a path and paths-from", () => {
  const plan = planned([
    ...checkingOwners(),
    deployment("site", { annotations: { owner: "dev", paths: "/a=db, /b=STS/db, /c=statefulset/other" } }),
    statefulSet("db", { annotations: { owner: "dev", "paths-from": "deployment/site" } }),
    statefulSet("other", { annotations: { owner: "dev", "paths-from": "statefulset/site" } }),
    policy("bare", { targetRefs: [{ name: "db" }], maxRequestBody: 1 }),
    policy("kind", { targetRefs: [{ kind: "StatefulSet", name: "db" }], maxRequestBody: 2 }),
  ]);
  assert.deepEqual(
    [plan.routeAt("db").id, plan.routeAt("db").config.maxRequestBody],
    ["k8s-default-statefulset_db", 2],
  );
  assert.equal(plan.routeAt("site/b").upstream, plan.routeAt("db").upstream);
  assert.deepEqual(reasonsOf(plan, "site"), ["PathTargetNotFound", "PathNotAllowed"]);
});

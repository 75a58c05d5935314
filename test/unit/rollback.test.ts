import assert from "node:assert/strict";
import { test } from "node:test";
import { revocationsFor } from "../../functions/plan/rollback.ts";
import { prefixed } from "../sandbox/objects.ts";

/** A ReplicaSet's annotations, its Deployment's, and the patch. */
const CASES: Array<[string, object, object, object]> = [
  ["nothing of ours", {}, {}, {}],
  ["a new owner", { owner: "old" }, { owner: "new" }, { owner: "new" }],
  ["a first owner", {}, { owner: "dev" }, { owner: "dev" }],
  ["a removed owner", { owner: "dev" }, {}, { owner: null }],
  ["a share without an owner", {}, { share: "qa" }, { owner: "" }],
  ["a new opt-out", { enabled: "true" }, { enabled: "No" }, { enabled: "No" }],
  ["an old opt-out", { enabled: "false" }, {}, {}],
  ["a removed share", { owner: "a", share: "qa" }, { owner: "a" }, { share: null }],
  ["an added share", { owner: "a" }, { owner: "a", share: "qa" }, {}],
  [
    "some of each",
    { owner: "a", share: "b,c,3000=d" },
    { owner: "a", share: "user:C, e, 3000=d" },
    { share: "c, 3000=d" },
  ],
  ["a share that now ends", { owner: "a", share: "qa" }, { owner: "a", share: "qa until 2027-01-31" }, { share: null }],
  ["a share that moved to a port", { owner: "a", share: "qa" }, { owner: "a", share: "3000=qa" }, { share: null }],
  ["shares that are now void", { owner: "a", share: "qa" }, { owner: "a", share: "3000=b, qa" }, { share: null }],
  ["the same void shares", { owner: "a", share: "3000=b, qa" }, { owner: "a", share: "3000=b, qa" }, {}],
  ["fewer paths-from", { "paths-from": "web,Docs" }, { "paths-from": "docs new" }, { "paths-from": "docs" }],
];

for (const [name, old, present, patch] of CASES) {
  test(name, () => {
    const deployment = { annotations: prefixed(present), isPrivate: "owner" in present || "share" in present } as never;
    assert.deepEqual(revocationsFor({ annotations: prefixed(old) } as never, deployment), prefixed(patch));
    const patched = Object.entries(prefixed({ ...old, ...patch })).filter(([, value]) => value !== null);
    assert.deepEqual(revocationsFor({ annotations: Object.fromEntries(patched) } as never, deployment), {});
  });
}

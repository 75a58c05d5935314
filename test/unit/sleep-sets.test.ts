import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, policy, service } from "../sandbox/objects.ts";
import { FORWARD, planOf } from "../support/planning.ts";

const owned = (name: string, owner: string) => deployment(name, { annotations: { owner } });
const [SITE, API, WORKER] = ["site", "api", "worker"].map((name) => deployment(name));
const SLEEP = { after: "1h" };

/** The objects, who stays awake, and the policy if it is not the usual one. */
const CASES: Array<[string, object[], string[], object?]> = [
  ["a site, its API and its worker", [SITE, API, WORKER, service("api")], ["site", "api", "worker"]],
  ["the same with together: true", [SITE, API, service("api")], [], { sleep: { ...SLEEP, together: true } }],
  ["the same with together: false", [SITE, API, service("api")], [], { sleep: { ...SLEEP, together: false } }],
  [
    "an API under a site that never sleeps",
    [SITE, API, service("api")],
    ["api"],
    { sleep: SLEEP, targetRefs: [{ name: "api" }] },
  ],
  ["no Service", [SITE, API], []],
  ["a Service that selects none of them", [SITE, API, service("other"), service("bare", { selector: {} })], []],
  ["a Service in another namespace", [SITE, API, service("api", {}, "other")], []],
  ["one Deployment and its Service", [API, service("api"), deployment("site", { namespace: "other" })], []],
  ["a Service for each owner's workspace", [owned("a", "ann"), owned("b", "bob"), service("a"), service("b")], []],
  [
    "one owner's two, however spelled",
    [owned("a", "ann"), owned("b", "user:Ann"), owned("c", "bob"), SITE, service("a")],
    ["a", "b"],
  ],
  [
    "an auth Service",
    [SITE, API, deployment("login"), service("login")],
    [],
    { sleep: SLEEP, auth: { forward: FORWARD } },
  ],
];

for (const [name, objects, awake, spec = { sleep: SLEEP }] of CASES) {
  test(`${name}: ${awake.join(", ") || "nothing"} stays awake`, () => {
    const { resultOf, conditionOf } = planOf([...objects, policy("sleep", spec)]);
    const names = ["site", "api", "worker", "a", "b", "c"];
    assert.deepEqual(
      names.filter((one) => Object(resultOf(one)?.sleep).needsTogether),
      awake,
    );
    assert.equal(conditionOf("sleep", "TogetherNotSet") !== undefined, awake.length > 0);
  });
}

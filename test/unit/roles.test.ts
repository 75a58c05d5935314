import assert from "node:assert/strict";
import { test } from "node:test";
import { roleFor } from "../../functions/plan/installations.ts";

/** Who we are, the marks (`?` for a second's), whether we select it, whether its URL is ours, and our role. */
const CASES: Array<[string | undefined, string, boolean, boolean, string]> = [
  ["prod", "", true, false, "manager"],
  ["prod", "", false, true, "former"],
  ["prod", "", false, false, "none"],
  ["prod", "prod", true, false, "manager"],
  ["prod", "prod staging?", false, false, "former"],
  ["prod", "staging", true, true, "second"],
  ["prod", "staging prod?", false, true, "none"],
  // The first has let go.
  ["prod", "prod?", true, false, "manager"],
  // Both marked it at the same moment.
  ["prod", "staging prod", true, false, "manager"],
  ["staging", "staging prod", true, false, "second"],
  ["staging", "prod staging", true, false, "second"],
  [undefined, "", true, false, "manager"],
  [undefined, "caddy-system", true, true, "second"],
];

for (const [routerNamespace, text, selected, isOurUrl, role] of CASES) {
  test(`${routerNamespace ?? "a function without a name"} ${selected ? "selects" : "does not select"} what has the marks [${text}]${isOurUrl ? " and its URL" : ""}: ${role}`, () => {
    const marks = text
      .split(" ")
      .filter(Boolean)
      .map((one) => ({ installation: one.replace("?", ""), manages: !one.endsWith("?") }));
    assert.equal(roleFor(marks, { routerNamespace } as never, selected, selected || isOurUrl), role);
  });
}

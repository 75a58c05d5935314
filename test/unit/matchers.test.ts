import assert from "node:assert/strict";
import { test } from "node:test";
import { isOver } from "../../functions/render/json.ts";

test("a time stays over its limit when Go begins to write it with an exponent", () => {
  const matches = (seconds, text) => new RegExp(isOver(seconds, "ms").vars_regexp.ms.pattern).test(text);
  for (const [text, overOne, overTen] of [
    ["9.5e-05", false, false],
    ["999.99999", false, false],
    ["1000", true, false],
    ["9999.5", true, false],
    ["10000.1", true, true],
    ["1.0000005e+06", true, true],
  ]) {
    assert.deepEqual([matches(1, text), matches(10, text)], [overOne, overTen], String(text));
  }
});

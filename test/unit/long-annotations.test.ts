import assert from "node:assert/strict";
import { test } from "node:test";
import { READ } from "../../functions/model/annotations.ts";
import { deployment } from "../sandbox/objects.ts";
import { checkingOwners, planOf } from "../support/planning.ts";

for (const key of Object.values(READ)) {
  test(`${key} has a limit, and the first mistake names it`, () => {
    const annotations = { owner: "dev", [key.replace("gitspace.caddy.", "")]: `a${" ".repeat(200_000)}b` };
    const [{ message }] = planOf([deployment("web", { annotations }), ...checkingOwners()]).refusalsOf("web");
    assert.match(message, new RegExp(`^${key} is longer than \\d+ characters`));
  });
}

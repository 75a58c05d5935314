import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../sandbox/programs.ts";
import { generatedFiles } from "../support/generated.ts";

for (const [path, text] of Object.entries(generatedFiles())) {
  test(`${path} is up to date`, () =>
    assert.equal(readFileSync(join(ROOT, path), "utf8"), text, "Run npm run generate"));
}

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../sandbox/programs.ts";

const PAGES = ["README.md", "docs/walkthrough.md", "docs/deploying.md"];
const textOf = (page: string) => readFileSync(join(ROOT, page), "utf8");

test("each command that builds the image names the nodes' platform, which func does not remember", () => {
  for (const page of PAGES) {
    const commands = textOf(page).match(/func (deploy|build) --[^`\n]*/g);
    for (const command of commands) assert.match(command, /--platform linux\/amd64/, page);
  }
});

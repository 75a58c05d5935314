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

test("the README and the walk-through name the pair of Kubernetes and Knative that heads the table of versions", () => {
  const [, knative, kubernetes] = /^\| (1\.\d+) +\| (1\.\d+) /m.exec(textOf("docs/deploying.md"));
  for (const page of ["README.md", "docs/walkthrough.md"]) {
    const [, ...named] = /Kubernetes (1\.\d+) with \[?Knative Serving and Eventing\S* (1\.\d+)/.exec(textOf(page));
    assert.deepEqual(named, [kubernetes, knative], page);
  }
});

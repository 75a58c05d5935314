import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { VERSION } from "../../functions/runtime/version.ts";
import { ROOT } from "../sandbox/programs.ts";
import { blocksIn, MANUAL, textOf } from "../support/docs.ts";

const PAGES = ["README.md", ...MANUAL];
const LINES = PAGES.flatMap((page) => blocksIn(page, "sh")).flatMap((block) => block.split("\n"));

test("the README lists every page", () => {
  const pages = readdirSync(join(ROOT, "docs")).filter((file) => file.endsWith(".md"));
  assert.deepEqual(MANUAL.toSorted(), pages.map((file) => `docs/${file}`).sort());
});

test("every link leads to a file, and to a heading in it", () => {
  const anchorOf = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  for (const page of [...PAGES, "CHANGELOG.md"]) {
    for (const [link, path, anchor] of textOf(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      assert(existsSync(join(ROOT, target)), `${page} ${link}`);
      if (anchor)
        assert(
          textOf(target)
            .match(/(?<=^#+ ).*/gm)
            .map(anchorOf)
            .includes(anchor),
          `${page} ${link}`,
        );
    }
  }
});

test("one page makes settings.yaml, and every page renders it with the same command", () => {
  assert.equal(LINES.filter((line) => /[^>]> settings.yaml/.test(line)).length, 1);
  const commands = LINES.filter((line) => line.includes("caddy-router manifests") && !line.includes("staging.yaml"));
  assert.deepEqual([...new Set(commands)], ["caddy-router manifests -f settings.yaml | kubectl apply -f -"]);
});

test("each command that builds the image names the nodes' platform", () => {
  const commands = LINES.filter((line) => /^(func deploy|docker build)/.test(line));
  assert.deepEqual(
    commands.map((command) => command.includes("--platform linux/amd64")),
    [true, true],
  );
});

test("the README names the pair of Kubernetes and Knative that heads the table of versions", () => {
  const [, knative, kubernetes] = /^\| (1\.\d+) +\| (1\.\d+) /m.exec(textOf("docs/deploying.md"));
  assert(textOf("README.md").includes(`Kubernetes ${kubernetes} with Knative Serving and Eventing ${knative}`));
});

test("the changelog starts with this version", () => {
  assert.equal(/^## (.*)/m.exec(textOf("CHANGELOG.md"))[1], VERSION);
});

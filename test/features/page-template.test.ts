import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { withFilesRead } from "../../functions/settings/load.ts";
import { temporaryFolder } from "../sandbox/processes.ts";
import { cli } from "../support/cli.ts";
import { as } from "../support/login.ts";
import { PAGE_OBJECTS, PAGE_SIGN_IN, PAGES } from "../support/pages.ts";
import { requiringOwners, useRouter } from "../support/router.ts";

const folder = temporaryFolder();
function saved(name: string, contents: string | Buffer) {
  writeFileSync(join(folder, name), contents);
  return join(folder, name);
}

const SLOTS = "<h1>{{ Title }}</h1>{{advice}}{{detail}}{{action}}";
const BRACES = 'Müller {env.HOME} {file./etc/passwd} {$HOME} {host} {{other}} {{env "HOME"}} \\{a\\} `b` $1 {';
const largest = (text: string) => text + "x".repeat(64 * 1024 - Buffer.byteLength(text));
const TEMPLATE = largest(`${BRACES}${SLOTS}}`);

/** The setting, as the flag `--page-template` gives it. */
const templateIn = (file: string) => ({ PAGE_TEMPLATE: withFilesRead({ PAGE_TEMPLATE: file }).PAGE_TEMPLATE });

const { visit } = useRouter(
  [...requiringOwners(...PAGE_SIGN_IN), ...PAGE_OBJECTS],
  templateIn(saved("page.html", `\uFEFF${TEMPLATE}`)),
);
const BROWSER = as("dev", undefined, { accept: "text/html" });

test("every page uses a template of the largest size, the unknown host's too, and its other braces stay text", async () => {
  for (const [host, status, title] of PAGES) {
    const answer = await visit(host, BROWSER);
    const start = `${BRACES}<h1>${title}</h1>`;
    assert.deepEqual([answer.status, answer.text.slice(0, start.length)], [status, start]);
  }
});

test("a template that is too large, lacks a slot, is empty, is not UTF-8 or is missing is refused with the cause", async () => {
  const MANIFESTS = ["manifests", "--base-domain", "example.com", "--namespaces", "default"];
  for (const [file, cause] of [
    [saved("large.html", `${TEMPLATE}x`), /has 65537 bytes, and the limit is 64 KiB/],
    [saved("bare.html", "{{title}} {{detail}}"), /lacks \{\{advice\}\}, \{\{action\}\}/],
    [
      saved("comment.html", "{{title}}{{advice}}{{detail}}<!-- {{action}} -->"),
      /lacks \{\{action\}\} outside its comments/,
    ],
    [saved("empty.html", "\n"), /is empty/],
    [saved("wide.html", Buffer.from(`\uFEFF${SLOTS}`, "utf16le")), /not valid for encoding utf-8/],
    [join(folder, "none.html"), /no such file/],
  ] as const) {
    const { code, stderr } = await cli([...MANIFESTS, "--page-template", file]);
    assert.notEqual(code, 0);
    assert.match(stderr, cause);
  }
});

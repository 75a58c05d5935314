import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { temporaryFolder } from "../sandbox/processes.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { as } from "../support/login.ts";
import { installPages, PAGES } from "../support/pages.ts";

const folder = temporaryFolder();
function saved(name: string, contents: string | Buffer) {
  writeFileSync(join(folder, name), contents);
  return join(folder, name);
}

const SLOTS = "<h1>{{ Title }}</h1>{{advice}}{{detail}}{{action}}";
const BRACES = 'Müller {env.HOME} {file./etc/passwd} {$HOME} {host} {{other}} {{env "HOME"}} \\{a\\} `b` $1 {';
const largest = (text: string) => text + "x".repeat(64 * 1024 - Buffer.byteLength(text));
const TEMPLATE = largest(`${BRACES}${SLOTS}}`);

const { sandbox, visit } = useSandbox((sandbox) =>
  installPages(sandbox, ["--page-template", saved("page.html", `\uFEFF${TEMPLATE}`)]),
);
const BROWSER = as("dev", undefined, { accept: "text/html" });

test("every page uses a template of the largest size, the unknown host's too, and its other braces stay text", async () => {
  for (const [host, status, title] of PAGES) {
    await until(async () => {
      const answer = await visit(host, BROWSER);
      const start = `${BRACES}<h1>${title}</h1>`;
      assert.deepEqual([answer.status, answer.text.slice(0, start.length)], [status, start]);
    });
  }
  await sandbox.quiet();
  assert.equal((await sandbox.cli("sync", "--dry-run")).stdout, "Nothing to change.\n");
});

test("a new template, named in a settings file beside it, replaces no Caddy", async () => {
  const { caddy } = sandbox;
  saved("next.html", `Next ${SLOTS}`);
  const settings = "NAMESPACES: default,platform\nPOLICY_NAMESPACE: platform\nSLEEP: true\nPAGE_TEMPLATE: next.html";
  await sandbox.apply(["-f", saved("settings.yaml", settings)]);
  for (const host of ["unknown", "theirs"])
    await until(async () => assert.match((await visit(host, BROWSER)).text, /^Next <h1>/));
  assert.deepEqual(sandbox.kubelet.caddies, [caddy]);
});

test("a template that is too large, lacks a slot, is empty, is not UTF-8 or is missing is refused with the cause", async () => {
  for (const [file, cause] of [
    [saved("large.html", `${TEMPLATE}x`), /has 65537 bytes, and the limit is 64 KiB/],
    [saved("bare.html", "{{title}} {{detail}}"), /lacks \{\{advice\}\}, \{\{action\}\}/],
    [saved("empty.html", "\n"), /is empty/],
    [saved("wide.html", Buffer.from(`\uFEFF${SLOTS}`, "utf16le")), /not valid for encoding utf-8/],
    [join(folder, "none.html"), /no such file/],
  ] as const) {
    await assert.rejects(sandbox.render(["--namespaces", "default", "--page-template", file]), cause);
  }
});

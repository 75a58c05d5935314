import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { temporaryFolder } from "../sandbox/processes.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { as } from "../support/login.ts";
import { installPages, PAGES } from "../support/pages.ts";
import { unschedulableSince } from "../support/waiting-reasons.ts";

const folder = temporaryFolder();
function saved(name: string, contents: string | Buffer) {
  writeFileSync(join(folder, name), contents);
  return join(folder, name);
}

const SLOTS = "<h1>{{title}}</h1>{{advice}}{{detail}}{{action}}";
const FIRST = `First {env.HOME} \\{a\\} ${SLOTS}`.padEnd(64 * 1024, "x");

const { visit, synced, sandbox } = useSandbox((sandbox) =>
  installPages(sandbox, ["--page-template", saved("page.html", FIRST)]),
);

const BROWSER = as("dev", undefined, { accept: "text/html" });

test("each state of a Deployment in the cluster has its page, in a template of the largest size", async () => {
  for (const [host, status, title] of PAGES) {
    await until(async () => {
      const answer = await visit(host, BROWSER);
      assert.deepEqual([answer.status, /^First .*?<h1>(.*?)<\/h1>/.exec(answer.text)?.[1]], [status, title]);
    });
  }
  await synced();
});

test("the home page follows the template too", () =>
  until(async () =>
    assert.match((await visit("workspaces", BROWSER)).text, /^First \{env.HOME\}.*<h1>Your workspaces<\/h1>.*waking/s),
  ));

async function deployUnschedulable(name: string, since: number) {
  await sandbox.deploy(name, { annotations: { owner: "dev" }, podAnnotations: unschedulableSince(since) });
  await sandbox.pod(name);
}

test("after five minutes without a node it cannot start, though nothing is written to the Pod then", async () => {
  await deployUnschedulable("overdue", Date.now() - 5 * 60_000 + 4_000);
  const cannotStart = async () => {
    await sandbox.relay.ping();
    assert.match((await visit("overdue", BROWSER)).text, /cannot start.*Unschedulable: no node can take it/s);
  };
  await until(cannotStart, { everyMs: 500 });
});

test("an operator's own handle_errors still wins, unless it is for another site", async () => {
  for (const [sites, expected] of [
    [(port) => `:${port} {\nhandle_errors {\nrespond "sorry {err.status_code}"\n}\n}`, /^sorry 502$/],
    [(port) => `http://www.example.com:${port} {\nrespond www\nhandle_errors {\nrespond sorry\n}\n}`, /not answering/],
  ] as const) {
    const caddy = await sandbox.ownCaddy(sites);
    await sandbox.cli("sync", "--caddy-admin-url", caddy.adminUrl, "--caddy-server-name", "srv0");
    const { status, text } = await visit("deaf", BROWSER, caddy);
    assert.equal(status, 502);
    assert.match(text, expected);
    assert.match((await visit("theirs", BROWSER, caddy)).text, /not yours/);
  }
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

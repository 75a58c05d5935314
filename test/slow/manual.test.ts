// Runs every shell block of the manual, in the README's order and on one cluster.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { temporaryFolder } from "../sandbox/processes.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { USERS } from "../sandbox/sign-in-recipe.ts";
import { monitoringCrds } from "../sandbox/stand-ins/prometheus-operator.ts";
import { until } from "../sandbox/waiting.ts";
import { blocksIn, MANUAL, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { keepPinging, needsActivityRecords } from "../support/sleep.ts";
import { cookieOf, followReadme, prepareWalkthrough } from "../support/walkthrough.ts";

/** Blocks that are no step of one installation, and the test that runs each. No test has a container engine. */
const ELSEWHERE = [
  "Bearer $TOKEN", // sign-in-variants
  "field-manager=stop", // sleep-page
  "staging.yaml", // installations
  "prune --all", // change-of-flags
  "docker build", // packaging, without the engine
];

describe("the manual's pages, one after the other", needsActivityRecords, () => {
  const cwd = temporaryFolder();
  let env: Record<string, string>;
  const { sandbox, visit, synced } = useSandbox(async (sandbox) => {
    await sandbox.boot();
    await sandbox.kubectl(["create", "-f", "-"], monitoringCrds());
    const client = await prepareWalkthrough(sandbox);
    env = { ...client, CI_ISSUER: client.ISSUER_URL, CI_SUBJECT: "repo:acme/shop", IMAGE: "site:next" };
  });

  const cookies = { nobody: "" };
  const ask = async (who: string, host: string, path = "/", accept = "*/*") => {
    if (!(who in cookies)) cookies[who] = await cookieOf(sandbox, USERS[who]);
    return visit(host, { path, headers: { cookie: cookies[who], accept }, rejectUnauthorized: false });
  };
  const listOf = async (who: string) =>
    JSON.parse((await ask(who, "workspaces", "/", "application/json")).text).workspaces.map(({ name }) => name);
  const says = async (name: string, pattern: RegExp) =>
    assert.match((await sandbox.cli("status", name)).stdout, pattern);

  async function isPrivate(host: string, path: string, admitted: string, text: RegExp) {
    await until(async () => assert.match((await ask(admitted, host, path)).text, text));
    assert.deepEqual(
      [(await ask("nobody", host, path)).status, (await ask("stranger", host, path)).status],
      [401, 403],
    );
  }

  /** What a page has set up. It must still hold after each later page. */
  const SET_UP = {
    "docs/walkthrough.md": async () => {
      await isPrivate("vscode", "/manifest.json", "owner", /code-server/);
      assert.deepEqual([await listOf("owner"), await listOf("stranger")], [["vscode"], []]);
      await says("vscode", /Policy: +sleep: .*Sleep: +(?!.*keep-awake)/s);
    },
    "docs/previews.md": async () => {
      await isPrivate("site", "/api", "teammate", /Hello from Pod api-/);
      assert.match((await ask("nobody", "site", "/hooks/github")).text, /Hello from Pod api-/);
      await isPrivate("site-pr-7", "/api", "teammate", /Hello from Pod api-/);
      assert.deepEqual(await listOf("teammate"), ["api", "api", "site", "site", "vscode"]);
      await says("preview/site", /Group: +api, site, statefulset\/db/);
    },
    "docs/sign-in.md": () => says("vscode", /Who: .*repo:acme\/shop.*but never leaver@example.com/),
    "docs/sleep.md": () => says("preview/site", /Hours: +Mon-Fri 08:30-19:00/),
    "docs/configuration.md": async () =>
      assert.match((await ask("stranger", "vscode", "/", "text/html")).text, /<header>Example workspaces/),
    "docs/monitoring.md": () => sandbox.kubectl(["-n", HOME, "get", "prometheusrule/caddy-router"]),
    "docs/deploying.md": async () => {
      const { labels } = (await sandbox.kube.get("Namespace", undefined, HOME)).metadata;
      assert.deepEqual(
        [sandbox.kubelet.caddies.length, labels["elbv2.k8s.aws/pod-readiness-gate-inject"]],
        [2, "enabled"],
      );
      assert.match(await runLines(sandbox, "caddy-router prune -f settings.yaml", cwd), /Nothing to delete/);
    },
  };

  async function run(block: string) {
    const curl = `curl() { command curl --cacert ~/certs/tls.crt --connect-to :443:${new URL(sandbox.caddy.url).host} "$@"; }`;
    // These wait for a sleep or look at the idle check, which a real PingSource brings about by itself.
    const pings = /'=0|doctor/.test(block) ? keepPinging(sandbox) : undefined;
    await runLines(sandbox, `${curl}\n${block}`, cwd, env).finally(() => pings?.stop());
    await sandbox.eventingReady();
    await sandbox.kubectl(["-n", HOME, "rollout", "status", "deployment/caddy-router-proxy"]);
    await sandbox.kubectl(["-n", "platform", "rollout", "status", "deployment"]);
    await sandbox.caddiesReady();
  }

  test("README.md", async () => assert.match(await followReadme(sandbox, cwd), /^Hello from Pod vscode-/m));

  for (const [index, page] of MANUAL.entries()) {
    const blocks = blocksIn(page, "sh").filter((block) => !ELSEWHERE.some((text) => block.includes(text)));
    if (blocks.length === 0 || page === "docs/development.md") continue;
    test(page, async () => {
      assert(page in SET_UP);
      for (const block of blocks) await run(block);
      await synced();
      for (const done of MANUAL.slice(0, index + 1)) await SET_UP[done]?.();
    });
  }

  test("at the end, doctor finds nothing wrong", async () => {
    await sandbox.relay.ping();
    const { code, stdout } = await sandbox.cli("doctor");
    assert.deepEqual([code, stdout.match(/.* (warn|fail) .*/g)], [0, null]);
  });
});

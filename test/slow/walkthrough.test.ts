import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { describe, test } from "node:test";
import { temporaryFolder } from "../sandbox/processes.ts";
import { USERS } from "../sandbox/sign-in-recipe.ts";
import { until } from "../sandbox/waiting.ts";
import { launchBrowser, NO_CHROMIUM, openTerminal, runInTerminal, signIn } from "../support/browser.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";
import { followWalkthrough, linesWith } from "../support/walkthrough.ts";

const IDE = "https://vscode.example.com/";

describe("the walk-through, with real oauth2-proxy, code-server and Chromium", {
  skip: NO_CHROMIUM || needsActivityRecords.skip,
}, () => {
  const { sandbox } = useSandbox((sandbox) => sandbox.boot());
  const cwd = temporaryFolder();
  const run = (lines: string, env = {}) => runLines(sandbox, lines, cwd, env);
  let [browser, page] = [];

  async function askDatabase(command: string) {
    const socket = connect(6379, (await sandbox.pod("preview/db")).address);
    socket.write(`${command}\r\n`);
    const [answer] = await once(socket, "data", { signal: AbortSignal.timeout(5_000) }).finally(() => socket.destroy());
    return String(answer);
  }

  test("its lines lead from an empty cluster to a code-server that only its owner gets into", async () => {
    await followWalkthrough(sandbox, cwd);

    browser = await launchBrowser(sandbox);
    await (await signIn(browser, USERS.stranger, IDE)).page
      .getByRole("heading", { name: "This workspace is not yours" })
      .waitFor();
    ({ page } = await signIn(browser, USERS.owner, IDE));
    await openTerminal(page);
  });

  test("it stays awake while its terminal is in use, sleeps once the tab is closed, and wakes with its files, with the function at zero", async () => {
    const shell = await runInTerminal(page, "echo my work > ~/notes.txt; echo $$");
    await run(linesWith("sleep.yaml"));
    const pings = keepPinging(sandbox, 1_000);
    await sleepChecks(sandbox).idleTimePasses({ annotations: { owner: "dev" } });
    assert.equal(await runInTerminal(page, "echo $$"), shell);

    await page.close();
    await run(linesWith("{.spec.replicas}"));
    await pings.stop();
    await sandbox.quiet();
    await sandbox.activator.scaleToZero();

    const tab = await page.context().newPage();
    assert.equal((await tab.goto(IDE)).status(), 503);
    await tab.getByRole("heading", { name: /waking up/ }).waitFor();
    await openTerminal(tab);
    assert.equal(await runInTerminal(tab, "cat ~/notes.txt"), "my work");
    assert.doesNotMatch(await run(linesWith("caddy-router doctor")), / (warn|fail) /);
    await tab.close();
  });

  test("a rollout of the workspace does not wait for its own volume", async () => {
    await run("kubectl rollout restart deployment/vscode; kubectl rollout status deployment/vscode --timeout=1m");
    const tab = await page.context().newPage();
    await tab.goto(IDE);
    await openTerminal(tab);
    assert.equal(await runInTerminal(tab, "cat ~/notes.txt"), "my work");
    await tab.close();
  });

  test("the preview of docs/previews.md is private to its group, takes a webhook, and sleeps and wakes as one with its data", async () => {
    const SITE = "https://site.example.com/";
    const members = ["site", "api", "statefulset/db"].map((name) => `preview/${name}`);
    const { putToSleep, replicasOf } = sleepChecks(sandbox);
    const inPreviews = (text: string) => blockIn("docs/previews.md", text);
    await run(inPreviews("STATEFULSETS"));
    await until(async () => assert.equal(await askDatabase("SET order one"), "+OK\r\n"));
    await sandbox.kube.patch("RoutePolicy", "preview", "sleep", { spec: { sleep: { after: "5s" } } });
    await sandbox.relay.ping();

    assert.equal((await signIn(browser, USERS.stranger, `${SITE}api`)).response.status(), 403);
    const { page, response } = await signIn(browser, USERS.teammate, SITE);
    assert.equal(response.headers()["x-deployment"], "preview/site");
    const post = () => page.evaluate(async () => (await fetch("/api/orders", { method: "POST", body: "one" })).text());
    const inSandbox = `curl() { command curl --cacert ~/certs/tls.crt --connect-to :443:${new URL(sandbox.caddy.url).host} "$@"; }`;
    for (const request of [post, () => run(`${inSandbox}\n${inPreviews("--data ping")}`)]) {
      await putToSleep(...members);
      assert.match(await request(), /^Hello from Pod api-/);
      assert.deepEqual(await Promise.all(members.map(replicasOf)), [1, 1, 1]);
      await until(async () => assert.equal(await askDatabase("GET order"), "$3\r\none\r\n"));
    }
  });

  test("the preview's NetworkPolicy admits Caddy, as the recipe's does, and the preview's own Pods", async () => {
    const specsIn = async (namespace: string) =>
      JSON.parse(await sandbox.kubectl(["-n", namespace, "get", "networkpolicies", "-o", "json"])).items.map(
        ({ spec }) => spec,
      );
    const [recipe] = await specsIn("default");
    const [caddy] = recipe.ingress[0].from;
    assert.deepEqual(await specsIn("preview"), [{ ...recipe, ingress: [{ from: [caddy, { podSelector: {} }] }] }]);
  });
});

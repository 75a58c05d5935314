import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import type { Browser, Page } from "playwright-core";
import { call } from "../sandbox/http.ts";
import { run, temporaryFolder } from "../sandbox/processes.ts";
import { ROOT } from "../sandbox/programs.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { addLoginFlags, prepareSignIn, RECIPE, USERS } from "../sandbox/sign-in-recipe.ts";
import { until } from "../sandbox/waiting.ts";
import {
  launchBrowser,
  NO_CHROMIUM,
  openTerminal,
  runInTerminal,
  sessionCookieOf,
  signIn,
} from "../support/browser.ts";
import { useSandbox } from "../support/expect.ts";
import { stuckIn } from "../support/waiting-reasons.ts";

const IDE = "https://vscode.example.com/";
const PREVIEW = "https://vscode-3000.example.com/";
const NOT_YOURS = "This workspace is not yours";
/** The certificates are from Caddy's own authority. */
const UNVERIFIED = { rejectUnauthorized: false };

const joiner = { email: "new@example.com", password: "new", groups: ["newcomers"] };

/** Has the page open a WebSocket, and resolves to "open" or to Chromium's reason, which no script can see. */
async function openSocket(page: Page, url: string) {
  const failure = new Promise<string>((resolve) => page.once("websocket", (one) => one.once("socketerror", resolve)));
  const opened = await page.evaluate(
    (address) =>
      new Promise((resolve) => {
        const socket = new WebSocket(address);
        socket.addEventListener("open", () => resolve(true));
        socket.addEventListener("error", () => resolve(false));
      }),
    url.replace("https", "wss"),
  );
  return opened ? "open" : failure;
}

const isAlive = async (pid: string) => /^\s*[^Z\s]/.test((await run("ps", ["-o", "stat=", "-p", pid])).stdout);

describe("the sign-in recipe, with real oauth2-proxy, code-server and Chromium", { skip: NO_CHROMIUM }, () => {
  let browser: Browser;
  /** The owner's tab with code-server. */
  let ide: Page;
  let previewPid: string;

  const { sandbox, visit, answers, hasStatus } = useSandbox(async (sandbox) => {
    await prepareSignIn(sandbox, { users: [...Object.values(USERS), joiner] });
    await sandbox.kubectl(["apply", "-f", RECIPE]);
    browser = await launchBrowser(sandbox);
    await answers("login", 200, { path: "/ready", ...UNVERIFIED });
    await answers("vscode", 401, UNVERIFIED);
    await hasStatus("vscode", { url: "vscode.example.com" });
  });

  test("the owner signs in, lands on the link that was asked for, and runs a command in the terminal", async () => {
    const folder = temporaryFolder();
    const [asked, written] = [randomUUID(), randomUUID()];
    writeFileSync(join(folder, "asked.txt"), `${asked}\n`);
    const link = `${IDE}?folder=${folder}&note=a%20b%26c%2Bd`;

    const { page, response } = await signIn(browser, USERS.owner, link);
    ide = page;
    assert.deepEqual([response.status(), response.url()], [200, link]);
    await openTerminal(ide);
    assert.equal(await runInTerminal(ide, `echo ${written} > written.txt; cat asked.txt`), asked);
    assert.equal(readFileSync(join(folder, "written.txt"), "utf8"), `${written}\n`);
    if (process.env.SCREENSHOT) await ide.screenshot({ path: process.env.SCREENSHOT });
  });

  test("a second user is refused there and reaches the shared port, which a third does not", async () => {
    const { address } = await sandbox.pod("vscode");
    const server = `"${process.execPath}" "${join(ROOT, "test/support/preview-server.mjs")}" ${address} 3000`;
    [, previewPid] = /pid=(\d+)/.exec(await runInTerminal(ide, `nohup ${server} >/dev/null 2>&1 & echo pid=$!`));
    await until(() => call(`http://${address}:3000`));

    const teammate = await signIn(browser, USERS.teammate, IDE);
    assert.deepEqual([teammate.response.status(), await teammate.page.title()], [403, NOT_YOURS]);
    assert.equal(await (await teammate.page.goto(PREVIEW)).text(), "A preview. Cookies: none");

    const stranger = await signIn(browser, USERS.stranger, PREVIEW);
    assert.deepEqual([stranger.response.status(), await stranger.page.title()], [403, NOT_YOURS]);
  });

  test("a page in the second user's workspace cannot open a socket to the first's, in the owner's browser", async () => {
    await sandbox.deploy("other", { annotations: { owner: USERS.teammate.email, share: USERS.owner.email } });
    await answers("other", 401, UNVERIFIED);
    const page = await ide.context().newPage();

    await page.goto(PREVIEW);
    assert.equal(await openSocket(page, PREVIEW), "open");
    await page.goto(`${IDE}healthz`);
    assert.equal(await openSocket(page, IDE), "open");

    assert.equal((await page.goto("https://other.example.com/")).headers()["x-deployment"], "default/other");
    const headers = {
      cookie: await sessionCookieOf(page),
      origin: new URL(page.url()).origin,
      connection: "Upgrade",
      upgrade: "websocket",
    };
    // code-server checks origins too, but the preview does not, so only Caddy can refuse that one.
    for (const url of [IDE, PREVIEW]) {
      // Had the browser left out the owner's cookie, it would be a 401.
      assert.match(await openSocket(page, url), /\b403\b/);
      // A browser does not show the body of a refused handshake, which says who refused.
      const { status, text } = await visit(new URL(url).host, { headers, ...UNVERIFIED });
      assert.deepEqual([status, text], [403, "Another site may not send this request.\n"]);
    }
    await page.close();
  });

  test("the NetworkPolicies admit the stock Caddy's Pods alone, to every workspace and to oauth2-proxy, and only that to Valkey", async () => {
    const [caddy] = await sandbox.kube.list("Pod", HOME, "app.kubernetes.io/name=caddy-router-proxy");
    const selected = async (kind: string, namespace: string | undefined, { matchLabels = {} }) => {
      const selector = Object.entries(matchLabels).map(([label, value]) => `${label}=${value}`);
      return (await sandbox.kube.list(kind, namespace, selector.join())).map(({ metadata }) => metadata.name);
    };
    const policiesIn = async (namespace: string) =>
      JSON.parse(await sandbox.kubectl(["-n", namespace, "get", "networkpolicies", "-o", "json"])).items.map(
        ({ spec }) => spec,
      );
    const [, sessions] = await policiesIn("platform");
    assert.deepEqual(
      [
        await selected("Pod", "platform", sessions.podSelector),
        await selected("Pod", "platform", sessions.ingress[0].from[0].podSelector),
      ],
      [[(await sandbox.pod("platform/login-sessions")).name], [(await sandbox.pod("platform/login")).name]],
    );
    assert.ok(sandbox.kubelet.running.get(caddy.metadata.uid).caddy);

    for (const namespace of ["default", "platform"]) {
      const [{ podSelector, policyTypes, ingress }] = await policiesIn(namespace);
      assert.deepEqual(policyTypes, ["Ingress"]);
      if (namespace === "default") assert.deepEqual(podSelector, {});
      else
        assert.deepEqual(await selected("Pod", namespace, podSelector), [(await sandbox.pod("platform/login")).name]);

      // One rule with one peer that has both selectors, and no list of ports that would shut a shared one.
      const [{ namespaceSelector, podSelector: peers }] = ingress[0].from;
      assert.deepEqual(ingress, [{ from: [{ namespaceSelector, podSelector: peers }] }]);
      assert.deepEqual(await selected("Namespace", undefined, namespaceSelector), [HOME]);
      assert.deepEqual(await selected("Pod", undefined, peers), [caddy.metadata.name]);
    }
  });

  test("deleting the Pod ends code-server and what its terminal started, and the next Pod gives a shell", async () => {
    const first = await sandbox.pod("vscode");
    const pids = [previewPid, await runInTerminal(ide, "echo $$"), await runInTerminal(ide, "echo $PPID")];
    assert.deepEqual(await Promise.all(pids.map(isAlive)), [true, true, true]);
    await ide.goto("about:blank");

    await sandbox.scale("vscode", 0);
    await until(async () => assert.deepEqual(await Promise.all(pids.map(isAlive)), [false, false, false]));
    await until(() => assert.rejects(call(`http://${first.address}:8080/healthz`), { code: "ECONNREFUSED" }));
    await answers("vscode", 404, UNVERIFIED);

    await sandbox.scale("vscode", 1);
    await hasStatus("vscode", { url: "vscode.example.com" });
    // The URL waits for a Ready Pod, so the first try must work.
    assert.equal((await ide.goto(`${IDE}?ew=true`)).status(), 200);
    await openTerminal(ide);
    assert.equal(await runInTerminal(ide, "echo $((6 * 7))"), "42");
    await ide.close();
  });

  test("a crashing workspace says that it cannot start", async () => {
    await sandbox.deploy("broken", {
      annotations: { owner: USERS.owner.email },
      podAnnotations: stuckIn("CrashLoopBackOff"),
    });
    await answers("broken", 401, UNVERIFIED);
    const { page } = await signIn(browser, USERS.owner, "https://broken.example.com/");
    await page.getByText("CrashLoopBackOff: its container keeps exiting").waitFor();
    await page.close();
  });

  test("a refreshed session has the provider's new groups", async () => {
    await sandbox.deploy("shared", { annotations: { owner: USERS.owner.email, share: "group:team-a" } });
    await answers("shared", 401, UNVERIFIED);
    const link = "https://shared.example.com/";
    const { page, response } = await signIn(browser, joiner, link);
    assert.equal(response.status(), 403);
    joiner.groups.push("team-a");
    // The one departure from the recipe, whose sessions are refreshed after five minutes.
    await addLoginFlags(sandbox, "--cookie-refresh=1s");
    await until(async () => assert.equal((await page.goto(link)).status(), 200));
  });
});

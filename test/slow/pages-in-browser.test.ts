import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { killTree } from "../sandbox/process-tree.ts";
import { start, temporaryFolder } from "../sandbox/processes.ts";
import { onPath, ROOT } from "../sandbox/programs.ts";
import { until } from "../sandbox/waiting.ts";
import { launchBrowser, NO_CHROMIUM } from "../support/browser.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as } from "../support/login.ts";
import { installPages, PAGES } from "../support/pages.ts";

const PHONE = { width: 360, height: 420 };
const linkTo = (name: string) => `http://${name}.example.com/page?a=b%20c#line-7`;

function usePages(flags: string[]) {
  const used = useSandbox((sandbox) => installPages(sandbox, ["--access-log", ...flags]));
  let browser;
  const openTab = async (colorScheme = "light") => {
    browser ??= launchBrowser(used.sandbox);
    return (
      await (await browser).newContext({ viewport: PHONE, colorScheme, extraHTTPHeaders: as("dev").headers })
    ).newPage();
  };
  for (const colorScheme of ["light", "dark"]) {
    test(`each fits the screen, is ${colorScheme} if the phone is, and loads nothing else`, async () => {
      const tab = await openTab(colorScheme);
      const loaded = new Set<string>();
      tab.on("request", (request) => loaded.add(request.resourceType()));
      for (const [host, status, title] of PAGES) {
        await used.answers(host, status, as("dev"));
        await tab.goto(`http://${host}.example.com/`);
        await tab.getByRole("heading", { name: title }).waitFor();
        const [width, background] = await tab.evaluate(
          "[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]",
        );
        assert.deepEqual([width, Number(/\d+/.exec(background)[0]) < 128], [PHONE.width, colorScheme === "dark"]);
        const file = `${flags.length > 0 ? "own-" : ""}${colorScheme}-${host}.png`;
        if (process.env.SCREENSHOTS) await tab.screenshot({ path: join(process.env.SCREENSHOTS, file) });
      }
      assert.deepEqual([...loaded], ["document"]);
      await tab.close();
    });
  }
  return { ...used, openTab };
}

describe("the sample template, in Chromium on a phone", { skip: NO_CHROMIUM }, () => {
  usePages(["--page-template", join(ROOT, "eventing/samples/page.html")]);
});

describe("a template that forbids inline scripts, in Chromium", { skip: NO_CHROMIUM }, () => {
  const template = join(temporaryFolder(), "page.html");
  const policy = `<meta http-equiv="Content-Security-Policy" content="script-src 'none'">`;
  writeFileSync(template, `${policy}<h1>{{title}}</h1>{{advice}}{{detail}}{{action}}`);
  const { sandbox, answers } = useSandbox((sandbox) => installPages(sandbox, ["--page-template", template]));

  test("the waiting page opens the app all the same", async () => {
    await answers("starting", 503, as("dev"));
    const tab = await (await launchBrowser(sandbox)).newPage({ extraHTTPHeaders: as("dev").headers });
    await tab.goto(linkTo("starting"));
    await tab.getByRole("heading", { name: "Your workspace is starting" }).waitFor();
    await (await sandbox.pod("starting")).setReady(true);
    await tab.getByRole("heading", { name: "The app" }).waitFor();
    assert.equal(tab.url(), linkTo("starting").split("#")[0]);
  });
});

describe("our pages, in a browser on a phone", { skip: NO_CHROMIUM }, () => {
  const { sandbox, answers, openTab } = usePages([]);
  const makeReady = async (name: string) => (await sandbox.pod(name)).setReady(true);

  for (const [name, mend] of Object.entries({
    starting: makeReady,
    waking: makeReady,
    crashing: (name: string) => sandbox.rollOut(name, { "sandbox/status": null }),
  })) {
    test(`the page of a ${name} workspace opens the app by itself, on the link with its fragment`, async () => {
      const tab = await openTab();
      assert.equal((await tab.goto(linkTo(name))).status(), 503);
      await mend(name);
      await tab.getByRole("heading", { name: "The app" }).waitFor();
      assert.equal(tab.url(), linkTo(name));
    });
  }

  for (const [name, mend] of Object.entries({
    unknown: () => sandbox.deploy("unknown", { annotations: { owner: "dev" } }),
    deaf: () => sandbox.annotate("deaf", { "default.port": "8080" }),
    closed: () => sandbox.kube.delete("RoutePolicy", "default", "closed"),
  })) {
    test(`the button on the page of a host that is ${name} opens the app once that is mended`, async () => {
      const tab = await openTab();
      await tab.goto(linkTo(name));
      await mend();
      await answers(name, 200, as("dev"));
      await tab.getByRole("button", { name: "Try again" }).click();
      await tab.getByRole("heading", { name: "The app" }).waitFor();
      assert.equal(tab.url(), linkTo(name));
    });
  }

  test("a link to a download ends the waiting page, which says that the workspace is awake", async () => {
    await applyPolicy(sandbox, "default", "files", { targetRefs: [{ name: "files" }], sleep: { after: "1h" } });
    await sandbox.deploy("files", { annotations: { owner: "dev" }, held: true });
    await answers("files", 503, as("dev", undefined, { accept: "text/html" }));
    const tab = await openTab();
    let downloads = 0;
    tab.on("download", () => downloads++);
    await tab.goto("http://files.example.com/download");
    await makeReady("files");
    await tab.getByRole("heading", { name: "Your workspace is awake" }).waitFor();
    assert.equal(downloads, 1);
  });

  const firefox = onPath("firefox-esr") ?? onPath("firefox");
  test("in Firefox too, the waiting page opens the app on that link", {
    skip: !firefox && "no Firefox on PATH",
  }, async () => {
    await applyPolicy(sandbox, "platform", "fox", {
      targetRefs: [{ namespace: "default", name: "fox" }],
      auth: { none: {} },
    });
    await sandbox.deploy("fox", { held: true });
    const seen: string[] = [];
    sandbox.kubelet.on("request", ({ url }) => seen.push(decodeURIComponent(url)));
    await answers("fox", 503, { headers: { accept: "text/html" } });

    // Every name leads to the sandbox's Caddy, so the browser reaches nothing else.
    const { hostname, port } = new URL(sandbox.caddy.url);
    const settings = {
      "network.dns.forceResolve": hostname,
      "network.proxy.type": 0,
      "network.trr.mode": 5,
      "dom.security.https_first": false,
    };
    const profile = temporaryFolder();
    const lines = Object.entries(settings).map((pair) => `user_pref(${JSON.stringify(pair).slice(1, -1)});`);
    writeFileSync(join(profile, "user.js"), lines.join("\n"));
    const link = linkTo("fox").replace(".com", `.com:${port}`);
    const { pid } = start(firefox, ["--headless", "--no-remote", "--profile", profile, link], {
      detached: true,
      env: { HOME: profile },
    });
    sandbox.own({ stop: () => killTree(pid) });
    await until(() => sandbox.caddy.process.lines.some((line) => line.includes(`"fox.example.com:${port}"`)));
    await makeReady("fox");
    await until(() => seen.includes(`/at?${link}`));
  });
});

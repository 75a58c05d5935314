import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { launchBrowser, NO_CHROMIUM } from "../support/browser.ts";
import { useSandbox } from "../support/expect.ts";
import { as } from "../support/login.ts";
import { installPages, PAGES } from "../support/pages.ts";

const PHONE = { width: 360, height: 420 };

describe("the pages, in Chromium on a phone", { skip: NO_CHROMIUM }, () => {
  const { sandbox, answers } = useSandbox(installPages);
  let browser;
  const openTab = async (colorScheme = "light") => {
    browser ??= await launchBrowser(sandbox);
    return (await browser.newContext({ viewport: PHONE, colorScheme, extraHTTPHeaders: as("dev").headers })).newPage();
  };

  for (const colorScheme of ["light", "dark"]) {
    test(`each fits the screen, is ${colorScheme} if the phone is, and loads nothing else`, async () => {
      const tab = await openTab(colorScheme);
      const loaded = new Set<string>();
      tab.on("request", (request) => loaded.add(request.resourceType()));
      for (const [host, status, title] of PAGES) {
        await answers(host, status, as("dev"));
        await tab.goto(`http://${host}.example.com/`);
        await tab.getByRole("heading", { name: title }).waitFor();
        const [width, background] = await tab.evaluate(
          "[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]",
        );
        assert.deepEqual([width, Number(/\d+/.exec(background)[0]) < 128], [PHONE.width, colorScheme === "dark"]);
        if (process.env.SCREENSHOTS)
          await tab.screenshot({ path: join(process.env.SCREENSHOTS, `${colorScheme}-${host}.png`) });
      }
      assert.deepEqual([...loaded], ["document"]);
    });
  }

  test("the starting page turns into the app by itself", async () => {
    const tab = await openTab();
    await tab.goto("http://starting.example.com/");
    await (await sandbox.pod("starting")).setReady(true);
    await tab.getByText("Hello from Pod").waitFor();
  });
});

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import type { Browser, Page } from "playwright-core";
import { prepareSignIn, RECIPE, USERS } from "../sandbox/sign-in-recipe.ts";
import { launchBrowser, NO_CHROMIUM, signIn, submitForm } from "../support/browser.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";
import { stuckIn } from "../support/waiting-reasons.ts";

const HOME = "https://workspaces.example.com/";
const { owner, teammate, stranger: guest } = USERS;

const linksOn = async (page: Page) =>
  (await page.getByRole("listitem").getByRole("link").allTextContents()).map((host) => host.split(".")[0]);

describe("the recipe's home page, with real oauth2-proxy and Chromium", {
  skip: NO_CHROMIUM || needsActivityRecords.skip,
}, () => {
  let browser: Browser;
  const { answers, hasStatus } = useSandbox(async (sandbox) => {
    await prepareSignIn(sandbox, { flags: ["--sleep"] });
    await sandbox.kubectl(["apply", "-f", RECIPE]);
    const share = `3000=${guest.email} until ${new Date(Date.now() + 7 * 86_400_000).toISOString().slice(0, 10)}`;
    const sleepers = {
      notebook: { owner: owner.email },
      shop: { owner: "group:team-a", share: owner.email },
      review: { owner: owner.email, ports: "3000", share },
    };
    const targetRefs = Object.keys(sleepers).map((name) => ({ name }));
    await applyPolicy(sandbox, "default", "sleep", { targetRefs, sleep: { after: "5s" } });
    for (const [name, annotations] of Object.entries(sleepers))
      await sandbox.deploy(name, { annotations, ports: { main: 8089, web: 3000 } });
    await sandbox.deploy("api", { annotations: sleepers.shop, podAnnotations: stuckIn("OOMKilled") });
    await sleepChecks(sandbox).putToSleep(...Object.keys(sleepers));
    browser = await launchBrowser(sandbox);
    await answers("login", 200, { path: "/ready", rejectUnauthorized: false });
    await hasStatus("vscode", { url: "vscode.example.com" });
  });

  for (const [who, user, links, sleeper] of [
    ["an owner", owner, ["notebook", "review", "review-3000", "vscode", "vscode-3000", "api", "shop"], "notebook"],
    ["a member of a group", teammate, ["api", "shop", "vscode-3000"], "shop"],
    ["a guest", guest, ["review-3000"], "review-3000"],
  ] as const) {
    test(`${who} sees their own list and nothing more, and opens a sleeping workspace from it`, async () => {
      const { page } = await signIn(browser, user, HOME);
      await page.getByText(`Signed in as ${user.email}`).waitFor();
      assert.deepEqual(await linksOn(page), links);
      if (process.env.SCREENSHOTS && user === owner) {
        await page.setViewportSize({ width: 820, height: 400 });
        await page.screenshot({ path: `${process.env.SCREENSHOTS}/home.png`, fullPage: true });
      }
      const link = page.getByRole("link", { name: `${sleeper}.example.com` });
      await page.getByRole("listitem").filter({ has: link }).getByText("asleep").waitFor();
      await link.click();
      await page.getByText(`Hello from Pod ${sleeper.split("-")[0]}-`).waitFor();
    });
  }

  test("it fits a phone, is dark if the phone is, loads nothing else, and works by keyboard", async () => {
    const { page } = await signIn(browser, owner, HOME);
    await page.setViewportSize({ width: 320, height: 560 });
    const loaded = new Set();
    page.on("request", (request) => loaded.add(request.resourceType()));
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      await page.goto(`${HOME}?q=e`);
      const [width, background] = await page.evaluate<[number, string]>(
        "[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]",
      );
      assert.deepEqual([width, Number(/\d+/.exec(background)[0]) < 128], [320, colorScheme === "dark"]);
      if (process.env.SCREENSHOTS)
        await page.screenshot({ path: `${process.env.SCREENSHOTS}/home-${colorScheme}.png`, fullPage: true });
    }
    assert.deepEqual([...loaded], ["document"]);

    await page.keyboard.press("Tab");
    await page.keyboard.type("notebook");
    await Promise.all([page.waitForURL(`${HOME}?q=notebook`), page.keyboard.press("Enter")]);
    for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await page.getByText("Hello from Pod notebook-").waitFor();
  });

  test("the refusal page, and a sign-in or a sign-out with nowhere to go, all lead there", async () => {
    const { page } = await signIn(browser, guest, "https://login.example.com/oauth2/start");
    assert.equal(page.url(), HOME);
    await page.goto("https://vscode.example.com/");
    await page.getByRole("link", { name: "Your workspaces" }).click();
    await page.getByRole("link", { name: "Sign out" }).click();
    await submitForm(page, teammate);
    await page.getByText(`Signed in as ${teammate.email}`).waitFor();

    await page.goto("https://login.example.com/oauth2/sign_out");
    await submitForm(page, guest);
    assert.deepEqual([page.url(), await linksOn(page)], [HOME, ["review-3000"]]);
  });
});

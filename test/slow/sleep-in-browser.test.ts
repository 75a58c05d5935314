import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { installSignInRecipe, USERS } from "../sandbox/sign-in-recipe.ts";
import { launchBrowser, NO_CHROMIUM, openTerminal, runInTerminal, signIn } from "../support/browser.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging, sleepChecks } from "../support/sleep.ts";

const IDE = "https://vscode.example.com/";
const UNVERIFIED = { rejectUnauthorized: false };

describe("sleep, with real code-server and Chromium", { skip: NO_CHROMIUM }, () => {
  const { sandbox, answers } = useSandbox(async (sandbox) => {
    await installSignInRecipe(sandbox, { flags: ["--sleep"] });
    await answers("login", 200, { path: "/ping", ...UNVERIFIED });
    await answers("vscode", 401, UNVERIFIED);
  });
  const { fallsAsleep, idleTimePasses } = sleepChecks(sandbox);

  test("it stays awake while its terminal is in use, sleeps once the tab is closed, and wakes at its URL", async () => {
    const { page } = await signIn(await launchBrowser(sandbox), USERS.owner, IDE);
    await openTerminal(page);
    const shell = await runInTerminal(page, "echo $$");
    await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
    const pings = keepPinging(sandbox, 1_000);
    await idleTimePasses({ annotations: { owner: "dev" } });
    assert.equal(await runInTerminal(page, "echo $$"), shell);

    await page.close();
    await fallsAsleep("vscode");
    await pings.stop();
    await sandbox.quiet();
    await sandbox.activator.scaleToZero();

    const tab = await page.context().newPage();
    assert.equal((await tab.goto(IDE)).status(), 503);
    await tab.getByRole("heading", { name: /waking up/ }).waitFor();
    await openTerminal(tab);
    assert.equal(await runInTerminal(tab, "echo $((6 * 7))"), "42");
  });
});

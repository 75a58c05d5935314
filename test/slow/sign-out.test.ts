import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import type { Browser, Page } from "playwright-core";
import type { IdentityProvider } from "../sandbox/identity-provider.ts";
import { temporaryFolder } from "../sandbox/processes.ts";
import { needsGo } from "../sandbox/programs.ts";
import { addLoginFlags, prepareSignIn, RECIPE, USERS } from "../sandbox/sign-in-recipe.ts";
import { range, until } from "../sandbox/waiting.ts";
import {
  launchBrowser,
  NO_CHROMIUM,
  openTerminal,
  runInTerminal,
  sessionCookieOf,
  signIn,
  submitForm,
} from "../support/browser.ts";
import { blockIn } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";

const [APP, IDE] = ["https://app.example.com/page", "https://vscode.example.com/"];
const UNVERIFIED = { rejectUnauthorized: false };
const { owner, stranger: guest } = USERS;

describe("how access ends under the recipe, with the real programs", { skip: NO_CHROMIUM || needsGo.skip }, () => {
  const leaver = { email: "leaver@example.com", password: "leaver", groups: [] };
  const users = [owner, guest, leaver];
  let [browser, provider]: [Browser?, IdentityProvider?] = [];

  const { sandbox, visit, answers } = useSandbox(async (sandbox) => {
    provider = await prepareSignIn(sandbox, { users });
    await sandbox.kubectl(["apply", "-f", RECIPE]);
    await sandbox.deploy("app", { annotations: { owner: owner.email, share: leaver.email } });
    browser = await launchBrowser(sandbox);
    await answers("login", 200, { path: "/ready", ...UNVERIFIED });
    await addLoginFlags(sandbox, `--whitelist-domain=${new URL(provider.issuer).host}`);
    await answers("app", 401, UNVERIFIED);
  });
  const statusWith = async (cookie: string) => (await visit("app", { headers: { cookie }, ...UNVERIFIED })).status;
  const showsForm = (page: Page) => page.getByLabel("Password").waitFor();

  test("a guest switches to the owner's account from the refusal page, and lands on the same link", async () => {
    const link = `${APP}?folder=a%20b%26c#line-7`;
    const { page } = await signIn(browser, guest, link);
    await page.goto(link);
    await page.getByText(`Signed in as ${guest.email}`).waitFor();
    const cookie = await sessionCookieOf(page);
    await page.getByRole("link", { name: "Switch account" }).click();
    assert.equal((await submitForm(page, owner)).status(), 200);
    assert.deepEqual([page.url(), await statusWith(cookie)], [link, 401]);
  });

  test("the owner's own form is served from a page that sends no referrer", async () => {
    const { page } = await signIn(browser, owner, APP);
    const [request] = await Promise.all([
      page.waitForRequest((one) => one.method() === "POST"),
      page.getByText("Save").click(),
    ]);
    assert.deepEqual([await request.headerValue("origin"), (await request.response()).status()], ["null", 200]);
  });

  test("after sign-out, neither Back nor a copy of the cookie gets in", async () => {
    const { page } = await signIn(browser, owner, APP);
    const cookie = await sessionCookieOf(page);
    assert.equal(await statusWith(cookie), 200);
    await page.goto("https://login.example.com/oauth2/sign_out?rd=/ping");
    await page.goBack();
    await showsForm(page);
    assert.equal(await statusWith(cookie), 401);
  });

  test("the docs' address for a portal also ends the provider's session", async () => {
    const { page } = await signIn(browser, owner, APP);
    const cookie = await sessionCookieOf(page);
    const hasSession = async () => (await page.context().cookies()).some(({ name }) => name.startsWith("_session"));
    assert(await hasSession());
    await page.goto(
      blockIn("docs/sign-in.md", "sign_out?rd=").trim().replace("https://id.example.org", provider.issuer),
    );
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByText("Signed out").waitFor();
    assert.deepEqual([await hasSession(), await statusWith(cookie)], [false, 401]);
  });

  test("a tenant's sign-out link does not get the visitor's ID token", async () => {
    const wayBack = async () => {
      const headers = { cookie: await sessionCookieOf((await signIn(browser, owner, APP)).page) };
      const path = `/oauth2/sign_out?rd=${encodeURIComponent(`${APP}?a={id_token}#eyX.eyX.{id_token}`)}`;
      return (await visit("login", { path, headers, ...UNVERIFIED })).headers.location;
    };
    assert.equal(await wayBack(), `${APP}?a=#`);
    await sandbox.kube.patch("RoutePolicy", "platform", "owners", {
      spec: { auth: { forward: { signOutURL: null } } },
    });
    await sandbox.relay.ping();
    assert.match(await wayBack(), /a=eyJ/);
  });

  test("a guest's terminal stops once the share is gone, while the owner types through several rechecks and loses nothing", async () => {
    await sandbox.kube.patch("RoutePolicy", "platform", "owners", { spec: { auth: { forward: { recheck: "5s" } } } });
    await sandbox.annotate("vscode", { share: guest.email });
    // In a window of its own, the guest does not see the owner's terminal.
    const folder = temporaryFolder();
    await answers("vscode", 401, UNVERIFIED);
    await sandbox.relay.ping();
    const [{ page: own }, { page: guests }] = [
      await signIn(browser, owner, IDE),
      await signIn(browser, guest, `${IDE}?folder=${folder}`),
    ];
    for (const page of [own, guests]) await openTerminal(page);
    const linesIn = (name: string) => readFileSync(join(folder, name), "utf8").split("\n").filter(Boolean);
    const typeLine = (page: Page, line: string) => page.keyboard.type(`${line}\n`, { delay: 30 });
    const shell = await runInTerminal(own, "echo $$");
    await runInTerminal(guests, "true");
    await typeLine(own, `cat > ${folder}/owner`);
    await typeLine(guests, `cat > ${folder}/guest`);
    await typeLine(guests, "before");
    await until(() => assert.deepEqual(linesIn("guest"), ["before"]));

    let [reconnects, refusals, typed] = [0, 0, 0];
    own.on("websocket", () => reconnects++);
    guests.on("websocket", (socket) => socket.on("socketerror", (error) => /403/.test(error) && refusals++));
    await sandbox.annotate("vscode", { share: null });
    // code-server has two sockets.
    await until(() => typeLine(own, `line ${typed++}`).then(() => reconnects >= 6 && refusals >= 2), {
      timeoutMs: 120_000,
    });
    await typeLine(guests, "after");
    await own.keyboard.press("Control+D");
    assert.equal(await runInTerminal(own, "echo $$"), shell);
    assert.deepEqual(
      linesIn("owner"),
      range(typed).map((index) => `line ${index}`),
    );
    assert.deepEqual(linesIn("guest"), ["before"]);
    await Promise.all([own.close(), guests.close()]);
  });

  test("the provider gives a refresh token at sign-in, with which the session goes on", async () => {
    const { issued, used } = provider.refreshTokens;
    await addLoginFlags(sandbox, "--cookie-refresh=2s");
    issued.length = 0;
    const cookie = await sessionCookieOf((await signIn(browser, leaver, APP)).page);
    assert.deepEqual(issued, [leaver.email]);
    const statuses = new Set<number>();
    await until(async () => statuses.add(await statusWith(cookie)) && used.includes(leaver.email), { everyMs: 200 });
    assert.deepEqual([...statuses.add(await statusWith(cookie))], [200]);
  });

  test("a user who is deleted at the provider is refused at the next refresh, and one who stays is not", async () => {
    const [stays, leaves] = await Promise.all(
      [owner, leaver].map(async (user) => sessionCookieOf((await signIn(browser, user, APP)).page)),
    );
    assert.equal(await statusWith(leaves), 200);
    users.pop();
    await until(async () => (await statusWith(leaves)) === 401, { everyMs: 200 });
    assert.deepEqual(await Promise.all([leaves, ...range(8).map(() => stays)].map(statusWith)), [
      401,
      ...range(8).map(() => 200),
    ]);
  });
});

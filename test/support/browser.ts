import { randomInt } from "node:crypto";
import { type Browser, chromium, type Page } from "playwright-core";
import type { User } from "../sandbox/identity-provider.ts";
import { onPath } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";

const executablePath =
  process.env.CHROMIUM ?? ["chromium", "chromium-browser", "google-chrome"].map(onPath).find(Boolean);

/** For a test's `skip`. */
export const NO_CHROMIUM = !executablePath && "no Chromium on PATH";

/** A Chromium in which every host under example.com is the sandbox's Caddy, and no other name resolves. */
export async function launchBrowser(sandbox: Sandbox) {
  const caddy = new URL(sandbox.caddy.url).host;
  const browser = await chromium.launch({
    executablePath,
    args: [
      `--host-resolver-rules=MAP *.example.com ${caddy}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
      "--no-proxy-server",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-domain-reliability",
      "--disable-breakpad",
      "--disable-sync",
      "--no-pings",
      // Caddy's own authority signs the certificates. Unlike Playwright's option, this covers service workers.
      "--ignore-certificate-errors",
      // Without WebGL, code-server's terminal is text in the DOM.
      "--disable-3d-apis",
    ],
  });
  sandbox.own({ stop: () => browser.close() });
  return browser;
}

/** Opens the URL in a new profile and signs in at the identity provider. `response` is the one it then lands on. */
export async function signIn(browser: Browser, user: User, url: string) {
  const context = await browser.newContext({ viewport: { width: 1200, height: 750 } });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  await page.goto(url);
  return { page, response: await submitForm(page, user) };
}

/** Fills in the provider's form, and resolves to the response of the first page that is not the provider's. */
export async function submitForm(page: Page, { email, password }: User) {
  await page.getByLabel("Email").fill(email);
  await page.getByLabel("Password").fill(password);
  const isOurs = (url: URL) => url.hostname.endsWith(".example.com");
  const [response] = await Promise.all([
    page.waitForResponse(
      (one) =>
        one.request().isNavigationRequest() && Math.floor(one.status() / 100) !== 3 && isOurs(new URL(one.url())),
    ),
    page.waitForURL(isOurs, { waitUntil: "domcontentloaded" }),
    page.getByRole("button", { name: "Sign in" }).click(),
  ]);
  return response;
}

export const sessionCookieOf = async (page: Page) =>
  (await page.context().cookies("https://login.example.com/"))
    .filter(({ name }) => name === "_oauth2_proxy")
    .map(({ name, value }) => `${name}=${value}`)
    .join();

/** Opens a terminal in code-server, and waits for its prompt. */
export async function openTerminal(page: Page) {
  await page.locator(".monaco-workbench .statusbar").waitFor();
  // While extensions load, the menu is built again, and a click on the old one does nothing.
  await until(
    async () => {
      await page.keyboard.press("Escape");
      for (const name of ["Application Menu", /^Terminal$/, /^New Terminal(?! Window)/])
        await page.getByRole("menuitem", { name }).click({ timeout: 10_000 });
      await page.locator(".terminal-wrapper.active").first().waitFor({ state: "attached", timeout: 20_000 });
    },
    { timeoutMs: 90_000 },
  );
  await terminalOf(page)
    .getByText(/[$#]\s*$/)
    .first()
    .waitFor();
}

/** Once it has scrolled, a second one shows the running command above it. */
const terminalOf = (page: Page) => page.locator(".terminal-wrapper.active .xterm-rows").first();

/** Runs a command in the open terminal, and resolves to the rows that it printed, which must fit on the screen. */
export async function runInTerminal(page: Page, command: string) {
  // The shell joins each mark's halves, so that the typed line does not hold them.
  const mark = randomInt(1e9);
  await page.locator(".terminal-wrapper.active .xterm-screen").first().click();
  await page.keyboard.insertText(
    `clear; echo begin''${mark}; eval '${command.replaceAll("'", "'\\''")}'; echo end''${mark}`,
  );
  await page.keyboard.press("Enter");
  await terminalOf(page).getByText(`end${mark}`).waitFor();
  const rows = (await terminalOf(page).locator("> div").allTextContents()).map((row) => row.trimEnd());
  return rows.slice(rows.indexOf(`begin${mark}`) + 1, rows.indexOf(`end${mark}`)).join("\n");
}

import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { parse } from "yaml";
import { program } from "../sandbox/programs.ts";
import { RECIPE } from "../sandbox/sign-in-recipe.ts";
import { until } from "../sandbox/waiting.ts";
import { launchBrowser, NO_CHROMIUM, openTerminal } from "../support/browser.ts";
import { blockIn } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";

describe("who may frame a private workspace, in Chromium", { skip: NO_CHROMIUM }, () => {
  let page;
  const { sandbox, hasStatus, synced } = useSandbox(async (sandbox) => {
    program("code-server");
    const flags = ["--policy-namespace", "platform", "--tls", "internal"];
    await sandbox.install({ namespaces: ["default", "platform"], flags });
    await requireOwners(sandbox, { ownership: { allowPublic: true } });
    const annotations = { owner: "dev@example.com", ports: "3000,8000", share: "8000=public" };
    await sandbox.deploy("ide", { ports: { ide: 8089, web: 3000, open: 8000 }, annotations });
    await sandbox.deploy("portal", { annotations: { owner: "eve@example.com", share: "signed-in" } });
    for (const name of ["ide", "portal"]) await hasStatus(name, { url: `${name}.example.com` });
    const context = await (await launchBrowser(sandbox)).newContext();
    const [name, value] = as("dev@example.com").headers.cookie.split("=");
    await context.addCookies([{ name, value, domain: ".example.com", path: "/" }]);
    page = await context.newPage();
  });

  async function mayFrame(outer: string, inner: string, headers = {}) {
    await page.goto(`https://${outer}.example.com/page`);
    await page.evaluate(
      (src) =>
        new Promise((onload) =>
          document.body.append(Object.assign(document.createElement("iframe"), { src, onload })),
        ).then(() => {}),
      `https://${inner}.example.com/page?${new URLSearchParams(headers)}`,
    );
    return (await page.frameLocator("iframe").getByText("The app").count()) === 1;
  }

  test("another workspace may not, also when the app has a policy on something else", async () => {
    assert.equal(await mayFrame("portal", "ide"), false);
    assert.equal(await mayFrame("portal", "ide-3000", { "content-security-policy": "img-src 'none'" }), false);
  });

  test("its own hosts may, and anyone may frame a public port", async () => {
    for (const [outer, inner] of [
      ["ide", "ide"],
      ["ide", "ide-3000"],
      ["portal", "ide-8000"],
    ])
      assert(await mayFrame(outer, inner), `${outer} around ${inner}`);
  });

  test("the app decides if it says who may", async () => {
    assert(await mayFrame("portal", "ide", { "content-security-policy": "frame-ancestors portal.example.com" }));
    assert(await mayFrame("portal", "ide", { "x-frame-options": "ALLOWALL" }));
    assert.equal(await mayFrame("ide", "ide-3000", { "x-frame-options": "DENY" }), false);
  });

  test("code-server's own frames load", async () => {
    await sandbox.kubectl(["apply", "-f", join(RECIPE, "workspace.yaml")]);
    await hasStatus("vscode", { url: "vscode.example.com" });
    const response = await page.goto("https://vscode.example.com/");
    assert.match(await response.headerValue("content-security-policy"), /frame-ancestors [^;]*vscode.example.com:\*/);
    await openTerminal(page);
    // A frame that is refused has the address of Chromium's error page.
    await until(() => page.frames().some((frame) => frame.url().includes("webWorkerExtensionHostIframe.html")));
  });

  test("the docs' policy lets a portal frame it", async () => {
    await applyPolicy(sandbox, "platform", "portal", parse(blockIn("docs/sign-in.md", "frame-ancestors")));
    await synced();
    assert(await mayFrame("portal", "ide"));
  });
});

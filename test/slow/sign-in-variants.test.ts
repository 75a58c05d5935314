import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, test } from "node:test";
import type { Browser } from "playwright-core";
import { parse } from "yaml";
import { shut } from "../sandbox/http.ts";
import type { IdentityProvider } from "../sandbox/identity-provider.ts";
import { listen } from "../sandbox/network.ts";
import { addLoginFlags, CALLBACK, prepareSignIn, RECIPE, replacingLogin, USERS } from "../sandbox/sign-in-recipe.ts";
import { launchBrowser, NO_CHROMIUM, signIn } from "../support/browser.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";

const UNVERIFIED = { rejectUnauthorized: false };
const APP = "https://app-default.example.com:30443/page";
const onNodePort = (text: string) => text.replaceAll("https://login.example.com/", "https://login.example.com:30443/");

describe("the recipe on a node port, with a HOST_TEMPLATE that would move the login host", {
  skip: NO_CHROMIUM,
}, () => {
  const claiming = (name: string, email_verified: boolean | undefined) => ({
    email: `${name}@example.org`,
    password: name,
    groups: [],
    claims: { email: USERS.owner.email, email_verified },
  });
  const [unverified, unmarked] = [claiming("unverified", false), claiming("unmarked", undefined)];
  const [member, namesake] = ["member", "namesake"].map((name) => {
    const user = claiming(name, undefined);
    return { ...user, claims: { ...user.claims, oid: randomUUID() } };
  });
  let [browser, provider]: [Browser?, IdentityProvider?] = [];

  const { sandbox, visit, answers, hasStatus, unheard } = useSandbox(async (sandbox) => {
    const flags = ["--host-template", "{name}-{namespace}.{domain}", "--caddy-service-type", "NodePort"];
    provider = await prepareSignIn(sandbox, {
      users: [USERS.owner, unverified, unmarked, member, namesake],
      flags,
      callback: onNodePort(CALLBACK),
    });
    const files = readdirSync(RECIPE).map((name) => readFileSync(join(RECIPE, name), "utf8"));
    await sandbox.kubectl(["apply", "-f", "-"], onNodePort(files.join("\n---\n")));
    await sandbox.deploy("app", { annotations: { owner: USERS.owner.email } });
    browser = await launchBrowser(sandbox);
    await hasStatus("platform/login", { url: "login.example.com" });
    await answers("app-default", 401, UNVERIFIED);
  });
  const statusOf = async (user) => (await signIn(browser, user, APP)).response.status();
  const policyChecks = async () =>
    JSON.parse((await sandbox.cli("doctor", "-o", "json")).stdout).checks.filter(({ check }) => check === "policies");

  test("the owner signs in, and comes back to the same port", async () => {
    const { response } = await signIn(browser, USERS.owner, APP);
    assert.deepEqual([response.status(), response.url()], [200, APP]);
  });

  test("a CI job gets in with a token that the Pod never sees, by the docs' lines", async () => {
    const env = { CI_ISSUER: provider.issuer, CI_SUBJECT: "repo:acme/shop:ref:refs/heads/main" };
    await replacingLogin(sandbox, () => runLines(sandbox, blockIn("docs/sign-in.md", "CI_ISSUER"), undefined, env));
    const { address } = await sandbox.pod("vscode");
    const server = await listen(
      createServer(({ headers }, response) => response.end(`Got ${headers.authorization}`)),
      address,
      3000,
    );
    sandbox.own({ stop: () => shut(server) });
    await answers("vscode-3000-default", 401, UNVERIFIED);

    const job = blockIn("docs/sign-in.md", "Bearer $TOKEN").replace("vscode-3000", "vscode-3000-default");
    const inSandbox = `curl() { command curl --insecure --connect-to :443:${new URL(sandbox.caddy.url).host} "$@"; }`;
    const runJob = (TOKEN: string) => runLines(sandbox, `${inSandbox}\n${job}`, undefined, { TOKEN });
    const token = provider.tokenFor(env.CI_SUBJECT, "workspaces-ci");
    assert.equal(await runJob(token), "Got undefined");
    await assert.rejects(runJob(provider.tokenFor("repo:acme/other", "workspaces-ci")), /403/);
    await assert.rejects(runJob(provider.tokenFor(env.CI_SUBJECT, "elsewhere")), /40[13]/);
    const headers = { authorization: `Bearer ${token}` };
    assert.equal((await visit("vscode-default", { headers, ...UNVERIFIED })).status, 403);
  });

  test("an address marked unverified is refused, and one without the mark only with the docs' userHeader", async () => {
    assert.notEqual(await statusOf(unverified), 200);
    assert.equal(await statusOf(unmarked), 200);
    const ownership = { userHeader: "X-Auth-Request-User" };
    await sandbox.kube.patch("RoutePolicy", "platform", "owners", { spec: { auth: { forward: { ownership } } } });
    await sandbox.relay.ping();
    assert.deepEqual([await statusOf(unmarked), await statusOf(USERS.owner)], [403, 200]);
  });

  test("with the walk-through's flags for Entra ID, the owner is named by oid, and the same address does not get in", async () => {
    await sandbox.kube.patch("RoutePolicy", "platform", "owners", {
      spec: { auth: { forward: { ownership: { userHeader: null } } } },
    });
    await sandbox.annotate("app", { owner: member.claims.oid });
    await addLoginFlags(sandbox, ...parse(blockIn("docs/walkthrough.md", "--oidc-email-claim")));
    await sandbox.relay.ping();
    assert.deepEqual([await statusOf(member), await statusOf(namesake)], [200, 403]);
  });

  test("while the function is down, a tenant's Pod that gets the login Pod's address gets none of its requests", async () => {
    const { address } = await sandbox.pod("platform/login");
    await unheard(async () => {
      sandbox.kubelet.reuseAddresses = true;
      await replacingLogin(sandbox, () => sandbox.scale("platform/login", 0));
      await sandbox.deploy("tenant", { ports: { auth: 4180 } });
      assert.equal((await sandbox.pod("tenant")).address, address);
      sandbox.kubelet.reuseAddresses = false;
      const reached = [];
      sandbox.kubelet.on("request", ({ deployment }) => reached.push(deployment));
      await sandbox.scale("platform/login", 1);
      const request = { path: "/ping", headers: { cookie: "_oauth2_proxy=secret" }, ...UNVERIFIED };
      const { text } = await answers("login", 200, request);
      assert.deepEqual([text, reached], ["OK", []]);
    });
  });

  test("doctor fails once signInURL leads nowhere", async () => {
    assert.deepEqual(
      (await policyChecks()).map(({ result }) => result),
      ["ok"],
    );
    await sandbox.annotate("platform/login", { hosts: null });
    const [{ result, detail }] = await policyChecks();
    assert.equal(result, "fail");
    assert.match(
      detail,
      /platform\/owners sends browsers to login.example.com with signInURL, and that host has no route/,
    );
  });
});

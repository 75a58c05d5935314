import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, policy } from "../sandbox/objects.ts";
import { as, SIGN_OUT } from "../support/login.ts";
import { PAGE_OBJECTS, PAGE_SIGN_IN, PAGES } from "../support/pages.ts";
import { planOf } from "../support/planning.ts";
import { requiringOwners, useRouter } from "../support/router.ts";
import { stuckIn, unschedulableSince } from "../support/waiting-reasons.ts";

const { apply, deploy, rollOut, attach, visit, answers } = useRouter([
  ...requiringOwners(...PAGE_SIGN_IN),
  ...PAGE_OBJECTS,
]);

const BROWSER = as("dev", undefined, { accept: "text/html,*/*" });
async function shows(host: string, pattern: RegExp, options: object = BROWSER) {
  const answer = await visit(host, options);
  assert.match(answer.text, pattern);
  return answer;
}

for (const [host, status, title] of PAGES) {
  test(`"${title}" is a page for a browser and a line for others, both with ${status}`, async () => {
    const page = await shows(host, new RegExp(`<h1>${title}</h1><p>\\w`));
    assert.deepEqual([page.status, page.headers["content-type"]], [status, "text/html; charset=utf-8"]);
    assert.doesNotMatch(page.text, /src=|\{http|\{\{|\\|kubectl|caddy-router/);
    assert.match(page.text, /location\.reload\(\)|Switch account/);
    const line = await answers(host, status, as("dev"));
    assert.match(line.headers["content-type"], /^text\/plain/);
    assert.match(line.text, /^[^<\n]+\n?$/);
    const script = { headers: { ...BROWSER.headers, "sec-fetch-mode": "cors" } };
    assert.equal((await visit(host, script)).text, line.text);
  });
}

test("only a browser that loads a page is sent to sign in, and a script gets 401 whatever it accepts", async () => {
  await answers("theirs", 401);
  const statusFor = async (mode: string) =>
    (await visit("theirs", { headers: { accept: "text/html", "sec-fetch-mode": mode } })).status;
  assert.deepEqual([await statusFor("navigate"), await statusFor("cors")], [302, 401]);
});

test("a page load that a service worker passes on is sent to sign in too, and that worker's own fetch is not", async () => {
  const headers = { accept: "text/html", "sec-fetch-mode": "same-origin" };
  await answers("theirs", 302, { headers: { ...headers, "upgrade-insecure-requests": "1" } });
  await answers("theirs", 401, { headers });
});

test("an app that does not answer may listen on localhost alone, and the page says so", () =>
  shows("deaf", /listen on 0\.0\.0\.0/));

test("a Pod that is out of memory or overdue says so, to those who have passed auth", async () => {
  await shows("slow", /taking too long.*NotReady: its app has run for minutes/s);
  for (const [reason, cause] of [
    ["OOMKilled", /cannot start.*running out of memory/s],
    ["NotStarted", /taking too long.*have not started for minutes/s],
  ] as const) {
    const annotations = { owner: "dev", ports: "3000", share: "3000=public" };
    await deploy("stuck", { annotations, podAnnotations: stuckIn(reason) });
    await shows("stuck", cause);
    assert.doesNotMatch((await visit("stuck-3000", BROWSER)).text, new RegExp(reason));
  }
});

test("a path in ignorePaths says that a crashing workspace cannot start, and not that it sleeps", async () => {
  await attach("ignoring", { targetRefs: [{ name: "ignoring" }], sleep: { after: "1h", ignorePaths: ["/healthz"] } });
  await deploy("ignoring", { annotations: { owner: "dev" }, podAnnotations: stuckIn("CrashLoopBackOff") });
  await shows("ignoring", /This workspace cannot start/, { ...BROWSER, path: "/healthz" });
});

test("a port that only the next Pod of a rollout has is starting, and not wrong", () => {
  const ide = deployment("ide", { ports: { web: 3000 }, annotations: { ports: "web" } });
  const podsOf = () => [{ name: "old", address: "192.0.2.1", ready: true, createdAt: 0, ports: [] }];
  const { routeAt } = planOf([ide, policy("pages", { startingPage: true })], { podsOf });
  assert.equal(routeAt("ide-web").config.answer, "starting");
});

test("a path to a stopped workload, on a site that runs, says that nothing runs at this path", async () => {
  await deploy("site", { annotations: { owner: "dev", paths: "/api=backend" } });
  await deploy("backend", { annotations: { owner: "dev", "paths-from": "site" }, replicas: 0 });
  assert.equal((await shows("site", /Nothing is running at this path/, { ...BROWSER, path: "/api" })).status, 404);
});

test("the refusal page names the account and links to sign-out, and both the name and the link stay text", async () => {
  await answers("theirs", 403, as("dev"));
  const path = `/a"b'<i>{env.HOME}?x=1&y={{title}}`;
  const visitor = as(`<img src=x>"'&{env.HOME}{{title}}`, undefined, { accept: "text/html" });
  const { text } = await visit("theirs", { path, ...visitor });
  assert.match(text, /<samp>Signed in as &lt;img src=x&gt;&quot;&#39;&amp;\{env.HOME\}\{\{title\}\}<\/samp>/);
  const link = new URL(/<a href="([^"'<>]*)" onclick/.exec(text)[1]);
  assert.equal(link.origin + link.pathname, SIGN_OUT.signOutURL);
  assert.equal(decodeURIComponent(link.searchParams.get("rd")), `http://theirs.example.com${path}`);
});

test("a policy's CORS header is on our pages and on the auth service's refusals, and its CSP only on the Pod's answer", async () => {
  const set = {
    "Access-Control-Allow-Origin": "https://app.example.org",
    "Content-Security-Policy": "default-src 'none'",
  };
  await deploy("api", { annotations: { owner: "dev" }, held: true });
  await attach("cors", { targetRefs: [{ name: "api" }], responseHeaders: { set } });
  await shows("api", /is starting/);
  const headersFor = async (options: object) => {
    const { status, headers } = await visit("api", options);
    return [status, headers["access-control-allow-origin"], headers["content-security-policy"]];
  };
  const [origin, csp] = Object.values(set);
  for (const [options, status] of [
    [{}, 401],
    [{ headers: { accept: "text/html" } }, 302],
    [as("eve"), 403],
    [BROWSER, 503],
  ] as const) {
    assert.deepEqual(await headersFor(options), [status, origin, undefined]);
  }
  await rollOut("api");
  await answers("api", 200, BROWSER);
  assert.deepEqual(await headersFor(BROWSER), [200, origin, `${csp}, frame-ancestors api.example.com:*`]);
});

test("only a visitor who has passed auth sees why a workspace cannot start", async () => {
  await shows("crashing", /<samp>CrashLoopBackOff: its container keeps exiting/);
  await shows("crashing", /cannot start.*CrashLoopBackOff/, as("dev"));
  const preflight = {
    method: "OPTIONS",
    headers: { origin: "https://a.example.org", "access-control-request-method": "PUT" },
  };
  for (const [host, options] of [
    ["open", BROWSER],
    ["crashing-3000", BROWSER],
    ["crashing", preflight],
  ] as const) {
    assert.doesNotMatch((await shows(host, /cannot start/, options)).text, /Crash|exiting/);
  }
  assert.doesNotMatch((await answers("crashing", 403, as("eve"))).text, /Crash|cannot start/);
});

const deployUnschedulable = (name: string, since: number) =>
  deploy(name, { annotations: { owner: "dev" }, podAnnotations: unschedulableSince(since) });

test("a Pod that no node can take yet gets a waiting page, with or without a sleep policy", async () => {
  await attach("queued", { targetRefs: [{ name: "sleeper" }], sleep: { after: "1h", holdFor: "1s" } });
  for (const name of ["queued", "sleeper"]) await deployUnschedulable(name, Date.now());
  assert.match((await visit("queued", BROWSER)).text, /is starting/);
  assert.match((await visit("sleeper", BROWSER)).text, /is waking up/);
});

test("after five minutes without a node it cannot start", async () => {
  await deployUnschedulable("overdue", Date.now() - 5 * 60_000);
  await shows("overdue", /cannot start.*Unschedulable: no node can take it/s);
});

test("an app that exits until its database is there gets the waiting page while another of its group is starting", async () => {
  const group = { targetRefs: [{ name: "app" }, { name: "db" }], sleep: { after: "1h", together: true } };
  const annotations = { owner: "dev" };
  await apply(
    policy("group", group),
    deployment("app", { annotations, podAnnotations: stuckIn("CrashLoopBackOff") }),
    deployment("db", { annotations: { enabled: "false" }, held: true }),
  );
  const load = async () => (await visit("app", as("dev", undefined, { accept: "text/html" }))).text;
  assert.match(await load(), /is waking up/);
  await rollOut("db");
  assert.match(await load(), /cannot start/);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { policy, service } from "../sandbox/objects.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy, interceptKubernetes } from "../support/fault-proxy.ts";
import { applyPolicy, as, requireOwners, SIGN_IN, SIGN_OUT } from "../support/login.ts";
import { needsActivityRecords, sleepChecks, whileRequesting } from "../support/sleep.ts";
import { stuckIn } from "../support/waiting-reasons.ts";

let calls: Awaited<ReturnType<typeof faultProxy>>;
const { sandbox, visit, answers, serves, hasStatus, synced } = useSandbox(async (sandbox) => {
  await sandbox.boot();
  calls = await faultProxy(sandbox, sandbox.functionUrl);
  const flags = ["--sleep", "--policy-namespace", "platform", "--function-url", calls.url];
  await sandbox.install({ namespaces: ["default", "platform", "team-a"], flags });
  const ownership = { home: " Workspaces.Example.com. ", allowPublic: true, deny: ["leaver"] };
  await requireOwners(sandbox, { ...SIGN_OUT, ownership }, { startingPage: true });
  const share = "leaver, 3000=qa until 2999-01-31T18:00Z, 3000=group:team-a, 8000=signed-in, 9000=public";
  await sandbox.deploy("ide", { annotations: { owner: "dev", ports: "3000, 8000, 9000", share } });
  await sandbox.deploy("team-a/site", { annotations: { owner: "group:team-a" } });
  await Promise.all([serves("ide", "ide", as("dev")), serves("site", "team-a/site", as("sam", "team-a"))]);
});
const { putToSleep, replicasOf } = sleepChecks(sandbox);

const ask = (accept: string, user: string, { groups = undefined, path = "/", headers = {} } = {}) =>
  visit("workspaces", { path, ...as(user, groups, { accept, ...headers }) });
const pageFor = async (user: string, options = {}) => (await ask("text/html", user, options)).text;
const dataFor = async (user: string, options = {}) => JSON.parse((await ask("application/json", user, options)).text);
const hostsFor = async (user: string, options = {}) =>
  (await dataFor(user, options)).workspaces.flatMap(({ links }) => links.map(({ host }) => host.split(".")[0]));

test("an owner sees each port, who else may enter it and until when, the account, and a way to sign out", async () => {
  const link = (name: string, ...sharedWith: object[]) => ({
    host: `${name}.example.com`,
    url: `http://${name}.example.com/`,
    sharedWith,
  });
  const links = [
    link("ide", { who: "leaver" }),
    link("ide-3000", { who: "qa", until: "2999-01-31T18:00:00.000Z" }, { who: "group:team-a" }),
    link("ide-8000", { who: "anyone who is signed in" }),
    link("ide-9000", { who: "anyone" }),
  ];
  assert.deepEqual(await dataFor("Dev"), {
    user: "Dev",
    signOutURL: `${SIGN_OUT.signOutURL}?rd=${encodeURIComponent("http://workspaces.example.com/")}`,
    complete: true,
    workspaces: [{ namespace: "default", name: "ide", owner: "dev", yours: true, state: "running", advice: "", links }],
  });
  const { headers, text } = await ask("text/html", "dev");
  assert.deepEqual([headers["content-type"], headers["cache-control"]], ["text/html; charset=utf-8", "no-store"]);
  assert.match(text, /Signed in as dev.*Yours.*In default, owned by dev.*qa until 2999-01-31 18:00 UTC.*Sign out/s);
});

test("a guest sees only the ports that name them or their group, and not who else may enter", async () => {
  assert.deepEqual(await hostsFor("qa"), ["ide-3000"]);
  assert.deepEqual(await hostsFor("sam", { groups: "ops,Team-A" }), ["site", "ide-3000"]);
  assert.doesNotMatch(await pageFor("qa"), /team-a|leaver|Also open/);
});

test("what is open to everyone is not listed, and an empty page says whom to ask", async () => {
  assert.deepEqual(await hostsFor("eve"), []);
  assert.match(await pageFor("eve"), /None names this account. Ask your administrator/);
});

test("a visitor must sign in, and one who is denied gets no list", async () => {
  await answers("workspaces", 401);
  await answers("workspaces", 302, { headers: { accept: "text/html" } });
  assert.match(await pageFor("leaver"), /This account is blocked/);
});

test("nobody can ask in another's name, through Caddy or past it, and the function gets no cookie", async () => {
  const forged = { "x-home-user": "dev", "x-home-groups": "team-a", "x-auth-request-email": "dev" };
  assert.deepEqual(await hostsFor("eve", { headers: forged }), []);
  const { headers: sent } = calls.seen.findLast(({ path }) => path.startsWith("/home"));
  assert.equal(sent.cookie, undefined);

  const direct = (token: string) => {
    const headers = { ...forged, "x-home-token": token, "x-home-url": "http://workspaces.example.com/" };
    return sandbox.activator.send({ method: "GET", path: "/home", headers });
  };
  const token = String(sent["x-home-token"]);
  assert.equal((await direct(token)).status, 200);
  for (const wrong of ["", token.slice(0, -1), token.split(" ")[0]]) assert.equal((await direct(wrong)).status, 403);
});

test("no tenant can claim its host, or name a home of their own", async () => {
  await sandbox.deploy("workspaces", { annotations: { owner: "mallory" } });
  await hasStatus("workspaces", { reason: "HostReserved" });
  const [{ links }] = (await dataFor("mallory")).workspaces;
  assert.deepEqual([links[0].url, links[0].note], [undefined, "This address is not available to it"]);

  const spec = {
    targetRefs: [{ name: "none" }],
    auth: { forward: { ...SIGN_IN, ownership: { home: "mine.example.com" } } },
  };
  await sandbox.kube.create(policy("mine", spec, "team-a"));
  await until(async () => {
    const [{ reason, message }] = (await sandbox.kube.get("RoutePolicy", "team-a", "mine")).status.conditions;
    assert.match(`${reason} ${message}`, /^Invalid .*POLICY_NAMESPACE/);
  });
  await answers("mine", 404, as("dev"));
  await sandbox.kube.delete("RoutePolicy", "team-a", "mine");
});

test("a host that another auth service guards is left out, since that may give the name to someone else", async () => {
  await sandbox.deploy("elsewhere", { annotations: { owner: "ann" } });
  await until(async () => assert.deepEqual(await hostsFor("ann"), ["elsewhere"]));
  await sandbox.kube.create(service("other", { selector: { app: "login" } }, "platform"));
  await applyPolicy(sandbox, "platform", "other", {
    targetRefs: [{ namespace: "default", name: "elsewhere" }],
    auth: { forward: { service: "other", port: 8089, ownership: {} } },
  });
  await serves("elsewhere", "elsewhere", as("ann"));
  assert.deepEqual(await hostsFor("ann"), []);
});

test("each state comes with what to do about it", async () => {
  const annotations = { owner: "bo" };
  await sandbox.kube.create(policy("typo", { targetRefs: [{ name: "closed" }], auth: { forward: SIGN_IN } }));
  await sandbox.deploy("closed", { annotations });
  await sandbox.deploy("stopped", { annotations, replicas: 0 });
  await sandbox.deploy("starting", { annotations, held: true });
  await sandbox.deploy("crashing", { annotations, podAnnotations: stuckIn("CrashLoopBackOff") });
  await until(async () =>
    assert.deepEqual(
      (await dataFor("bo")).workspaces.map(({ state, advice }) => `${state}: ${advice}`),
      [
        "broken: PolicyNotApplied. Tell your administrator, who can run: caddy-router status default/closed",
        "broken: CrashLoopBackOff: its container keeps exiting. Tell your administrator, who can run: caddy-router status default/crashing",
        "starting: Open it, and it appears once it is ready.",
        "stopped: A visit does not start it. Ask your administrator to.",
      ],
    ),
  );
});

test("it is no activity and wakes nothing, but its link does", needsActivityRecords, async () => {
  await applyPolicy(sandbox, "default", "sleep", { targetRefs: [{ name: "sleeper" }], sleep: { after: "5s" } });
  await sandbox.deploy("sleeper", { annotations: { owner: "cy" } });
  await serves("sleeper", "sleeper", as("cy"));
  await whileRequesting(() => dataFor("cy"), putToSleep("sleeper"));
  await sandbox.activator.scaleToZero();
  const [{ state, advice, links }] = (await dataFor("cy")).workspaces;
  await sandbox.quiet();
  assert.deepEqual([state, advice, await replicasOf("sleeper")], ["asleep", "Open it to wake it.", 0]);
  assert.equal((await visit(new URL(links[0].url).host, as("cy"))).headers["x-deployment"], "default/sleeper");
});

test("a tenant's and a visitor's text stays text", async () => {
  const markup = "<img/src=x>{env.home}{{title}}";
  await sandbox.deploy("tricky", { annotations: { owner: markup, share: `<b>é</b>` } });
  await until(async () => assert.deepEqual(await hostsFor("<b>É</b>"), ["tricky"]));
  const pages = [await pageFor("<b>é</b>"), await pageFor(markup, { path: `/?q=${encodeURIComponent('"><img>')}` })];
  assert.match(pages[0], /Signed in as &lt;b&gt;é&lt;\/b&gt;.*owned by &lt;img\/src=x&gt;\{env.home\}\{\{title\}\}/s);
  assert.doesNotMatch(pages.join(), /<img|<b>é/);
});

test("hundreds of entries are all there, and can be searched", async () => {
  await inParallel(range(200), 8, (index) =>
    sandbox.deploy(`team-a/many-${index}`, { annotations: { owner: "di" }, replicas: 0 }),
  );
  await until(async () => assert.equal((await hostsFor("di")).length, 200));
  assert.match(await pageFor("di"), /<form role="search">/);
  assert.deepEqual(await hostsFor("di", { path: "/?q=+MANY-199+stopped" }), ["many-199"]);
  assert.match(await pageFor("di", { path: "/?q=other" }), /None matches your search/);
});

test("it says so if a namespace cannot be read", async () => {
  await sandbox.quiet();
  const kubernetes = await interceptKubernetes(sandbox);
  kubernetes.fault = ({ path }) => (path.includes("/team-a/pods") ? { status: 403 } : undefined);
  assert.deepEqual([(await dataFor("qa")).complete, await hostsFor("qa")], [false, ["ide-3000"]]);
  assert.match(await pageFor("qa"), /Part of the cluster cannot be read/);
  kubernetes.heal();
  await sandbox.relay.ping();
  assert.equal((await dataFor("qa")).complete, true);
});

test("if the function cannot answer, a page says so, whatever answers in its place", async () => {
  for (const answer of ["reset", { status: 502, text: "activator" }, { status: 200, text: "activator" }] as const) {
    calls.fault = ({ path }) => (path.startsWith("/home") ? answer : undefined);
    const { status, text } = await ask("text/html", "dev");
    assert.deepEqual([status, /<h1>(.*?)<\/h1>/.exec(text)?.[1]], [503, "The list of workspaces is not available"]);
  }
  calls.heal();
});

test("the refusal page and the login host's root lead to it, and status explains its host", async () => {
  assert.match(
    (await visit("ide", as("eve", "", { accept: "text/html" }))).text,
    /href="\/\/workspaces.example.com\/">Your workspaces/,
  );
  assert.equal((await answers("login", 302)).headers.location, "//workspaces.example.com/");
  assert.match((await sandbox.cli("status", "workspaces.example.com")).stdout, /is the home page of/);
});

test("a policy that keeps a network from every host keeps it from this one", async () => {
  await applyPolicy(sandbox, "platform", "office", { enforce: true, allowCIDRs: ["192.0.2.0/24"] });
  assert.match(await pageFor("dev"), /Your network may not use this host/);
  await sandbox.kube.delete("RoutePolicy", "platform", "office");
  await synced();
});

test("it goes with its field, and the tenant who wanted the host then gets it", async () => {
  await sandbox.kube.patch("RoutePolicy", "platform", "owners", {
    spec: { auth: { forward: { ownership: { home: null } } } },
  });
  await serves("workspaces", "workspaces", as("mallory"));
  await synced();
  await answers("workspaces", 403, as("dev"));
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, service } from "../sandbox/objects.ts";
import { STOCK_CADDY, versionOf } from "../sandbox/programs.ts";
import { range } from "../sandbox/waiting.ts";
import { basic, SECRET_HASH } from "../support/expect.ts";
import { loginIn, useRouter } from "../support/router.ts";

const router = useRouter(
  ["default", "team-a", "platform"].flatMap((namespace) =>
    loginIn(namespace, "login", { annotations: { enabled: "false" } }),
  ),
);
const { apply, deploy, remove, attach, visit, answers, serves, echo, openSocket, seen } = router;

const lastAuthRequest = () => seen.findLast(({ deployment }) => deployment.endsWith("/login"));
const signedIn = (user: string, more = {}) => ({ headers: { cookie: `_oauth2_proxy=${user}`, ...more } });
const FORWARD = { service: "login", port: 4180, path: "/oauth2/auth", copyHeaders: ["x-auth-request-USER"] };
const BASIC = { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } };
const TWO_PORTS = { ports: { ide: 8089, web: 3000 }, annotations: { ports: "3000" } };

/** A routed Deployment with a policy of its own. */
async function guarded(name: string, spec: object, options = {}) {
  await deploy(name, options);
  await attach(name, { targetRefs: [{ name }], ...spec });
}

test("basic auth guards requests and WebSockets, and the Pod never sees the password", async () => {
  await guarded("basic", { auth: BASIC });
  assert.equal((await visit("basic")).status, 401);
  assert.equal((await visit("basic", { headers: basic("dev", "wrong") })).status, 401);
  assert.equal((await echo("basic", { headers: basic("dev") })).headers.authorization, undefined);
  await assert.rejects(openSocket("basic"), /401/);
  const socket = await openSocket("basic", basic("dev"));
  assert.equal(await socket.say("ls"), "ls");
  socket.close();
  assert.match(JSON.stringify((await router.caddy.admin("GET", "/id/caddy-router")).json), /"hash_cache":\{\}/);
});

test("allowCIDRs goes by the client's real address", async () => {
  const { prefix } = router;
  await guarded("near", { allowCIDRs: [`${prefix}.0.8/30`, `${prefix}.0.20`] });
  for (const last of [9, 20]) await serves("near", "near", { localAddress: `${prefix}.0.${last}` });
  assert.equal(
    (await visit("near", { localAddress: `${prefix}.0.12`, headers: { "x-forwarded-for": `${prefix}.0.9` } })).status,
    403,
  );
});

test("headers are set and removed in both directions, and the body is capped", async () => {
  await guarded("edited", {
    requestHeaders: { set: { "X-Team": "a" }, remove: ["X-Debug"] },
    responseHeaders: { set: { "X-Frame-Options": "DENY" }, remove: ["X-Port"] },
    maxRequestBody: "1Ki",
  });
  const { headers } = await echo("edited", { headers: { "x-debug": "1", "x-team": "b", connection: "X-Team" } });
  assert.deepEqual([headers["x-team"], headers["x-debug"]], ["a", undefined]);
  const answer = await serves("edited");
  assert.deepEqual([answer.headers["x-frame-options"], answer.headers["x-port"]], ["DENY", undefined]);
  assert.equal((await echo("edited", { method: "POST", body: "x".repeat(1024) })).bytes, 1024);
  assert.equal((await visit("edited", { method: "POST", body: "x".repeat(1025) })).status, 413);
});

test("forward auth sends a browser to sign in, with the way back, and anyone else gets the 401", async () => {
  await guarded(
    "ide",
    { auth: { forward: { ...FORWARD, signInURL: "https://login.example.com/oauth2/start" } } },
    TWO_PORTS,
  );
  const path = "/files?a=1&b={env.HOME}%20c";
  const { status, headers } = await visit("ide", { path, headers: { accept: "text/html,*/*" } });
  const location = new URL(headers.location);
  assert.deepEqual([status, location.origin + location.pathname], [302, "https://login.example.com/oauth2/start"]);
  assert.deepEqual([...location.searchParams], [["rd", `http://ide.example.com${path}`]]);
  const { status: plain, text } = await visit("ide");
  assert.deepEqual([plain, text], [401, "Please sign in\n"]);
});

test("behind forward auth the Pod gets the identity and not the login cookie, and a client can forge neither", async () => {
  const forged = {
    cookie: "a=1; _oauth2_proxy=dev; _oauth2_proxy_1=more; my_oauth2_proxy=kept",
    "x-auth-request-user": "root",
    x_auth_request_user: "root",
    "x-workspace-name": "other",
    x_workspace_name: "other",
    connection: "X-Auth-Request-User, X-Workspace-Name",
  };
  const { headers, bytes, url } = await echo("ide", {
    method: "POST",
    path: "/echo?allowed_groups=x",
    body: "12345",
    headers: forged,
  });
  assert.deepEqual(
    [headers["x-auth-request-user"], headers.x_auth_request_user, headers.cookie],
    ["dev", undefined, "a=1; my_oauth2_proxy=kept"],
  );
  assert.deepEqual([bytes, url], [5, "/echo?allowed_groups=x"]);
  const asked = lastAuthRequest();
  assert.deepEqual(
    [asked.method, asked.url, asked.headers["x-forwarded-uri"]],
    ["GET", "/oauth2/auth", "/echo?allowed_groups=x"],
  );
  assert.deepEqual(
    [asked.headers["x-workspace-namespace"], asked.headers["x-workspace-name"], asked.headers.x_workspace_name],
    ["default", "ide", undefined],
  );

  await assert.rejects(openSocket("ide"), /401/);
  const socket = await openSocket("ide", signedIn("dev").headers);
  assert.equal(await socket.say("ls"), "ls");
  socket.close();
});

test("the stock image's Caddy pools its calls to the auth service, and each is judged by itself", {
  skip: versionOf("caddy") !== STOCK_CADDY && `Caddy ${STOCK_CADDY} is not there`,
}, async () => {
  seen.length = 0;
  for (const _ of range(5)) {
    await serves("ide", "ide", signedIn("dev"));
    assert.equal((await visit("ide")).status, 401);
  }
  const reuses = (key: string) =>
    seen.some(({ deployment, reusedConnection }) => deployment === key && reusedConnection);
  assert.deepEqual([reuses("default/login"), reuses("default/ide")], [true, true]);
});

test("a port can be public beside a private IDE, and still gets no login cookie", async () => {
  await attach("public", { targetRefs: [{ name: "ide", sectionName: "web" }], auth: { none: {} } });
  await serves("ide-3000", "ide");
  assert.equal((await visit("ide")).status, 401);
  assert.equal(
    (await echo("ide-3000", { headers: { cookie: "_oauth2_proxy=dev; theme=dark" } })).headers.cookie,
    "theme=dark",
  );
});

test("{env.X} in any policy text arrives as that literal text", async () => {
  const text = "{env.HOME} \\{file./etc/hostname} }{";
  const signInURL = "https://login.example.com/{env.HOME}?from={env.HOME}";
  await guarded("literal", {
    auth: { basic: { users: [{ name: "{env.HOME}", bcrypt: SECRET_HASH }] } },
    requestHeaders: { set: { "X-Text": text } },
    responseHeaders: { set: { "X-Text": text } },
  });
  const answer = await answers("literal", 200, { path: "/echo", headers: basic("{env.HOME}") });
  assert.deepEqual([answer.headers["x-text"], JSON.parse(answer.text).headers["x-text"]], [text, text]);

  await guarded("literal-url", {
    auth: { forward: { ...FORWARD, port: "http", path: "/{env.HOME}?q={env.HOME}", signInURL } },
  });
  const { headers } = await visit("literal-url", { headers: { accept: "text/html" } });
  assert(headers.location.startsWith(`${signInURL}&rd=`), headers.location);
  assert.equal(decodeURIComponent(lastAuthRequest().url), "/{env.HOME}?q={env.HOME}");
});

test("one policy lets an auth service check ownership for all, by the name that Caddy tells it", async () => {
  await attach("owners", { enforce: true, auth: { forward: { ...FORWARD, path: "/owner" } } }, "team-a");
  await apply(...range(5).map((index) => deployment(`user-${index}`, { namespace: "team-a" })));
  await answers("user-1", 401);
  await serves("user-1", "team-a/user-1", signedIn("user-1"));
  assert.equal((await visit("user-2", signedIn("user-1", { "x-workspace-name": "user-1" }))).status, 403);

  const ours = JSON.stringify((await router.caddy.admin("GET", "/id/caddy-router/handle")).json);
  assert.equal(ours.match(/"uri":"\/owner\?"/g).length, 1);
});

test("a narrower policy can neither lift enforced auth, nor forge or strip what it sets", async () => {
  const requestHeaders = {
    set: { "x-auth-request-user": "root", "X-Workspace-Name": "user-2", "X-Own": "yes" },
    remove: ["X-Auth-Request-User"],
  };
  await attach("sneaky", { targetRefs: [{ name: "user-1" }], auth: { none: {} }, requestHeaders }, "team-a");
  assert.equal((await visit("user-1")).status, 401);
  assert.equal((await visit("user-1", signedIn("user-2"))).status, 403);
  const { headers } = await echo("user-1", signedIn("user-1"));
  assert.deepEqual([headers["x-auth-request-user"], headers["x-own"]], ["user-1", "yes"]);
});

test("forward auth in POLICY_NAMESPACE guards every namespace, and closes them when its Service goes", async () => {
  await deploy("team-b/levels");
  await attach("everyone", { auth: { forward: FORWARD } }, "platform");
  await answers("levels", 401);
  await serves("levels", "team-b/levels", signedIn("dev"));
  assert.equal(lastAuthRequest().deployment, "platform/login");
  await remove("Service", "platform/login");
  await answers("levels", 503, signedIn("dev"));
});

test("a tenant's own auth service never sees the login cookie of POLICY_NAMESPACE", async () => {
  await answers("ide", 503);
  await apply(service("login", { ports: [{ port: 4180, targetPort: 8089 }] }, "platform"));
  await answers("ide", 401, { headers: { cookie: "_oauth2_proxy=dev; theme=dark" } });
  const { deployment, headers } = lastAuthRequest();
  assert.deepEqual([deployment, headers.cookie], ["default/login", "theme=dark"]);
});

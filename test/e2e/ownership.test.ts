import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:http2";
import { test } from "node:test";
import { session } from "../sandbox/stand-ins/app.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";

const { sandbox, visit, serves, answers, echo, hasStatus, warnings, openSocket, unheard } = useSandbox(
  async (sandbox) => {
    await sandbox.install({ namespaces: ["default", "platform"], flags: ["--policy-namespace", "platform"] });
    await requireOwners(sandbox, { copyHeaders: ["X-Auth-Request-User"] });
    await sandbox.deploy("ide", { ports: PORTS, annotations: { owner: " Dev@Example.com ", ports: "3000, api" } });
    await serves("ide", "ide", OWNER);
  },
);

const PORTS = { ide: 8089, web: 3000, api: 8000 };
const [OWNER, QA, STRANGER] = ["dev", "qa", "eve"].map((name) => as(`${name}@example.com`));
const MEMBER = as("sam@example.com", "ops, Team-A,other");

const statusAt = async (host: string, options = {}) => (await visit(host, options)).status;
const setForward = (forward: object) =>
  sandbox.kube.patch("RoutePolicy", "platform", "owners", { spec: { auth: { forward } } });

/** Waits until the visitor gets these statuses at the main port, port 3000 and the port `api`. */
const gets = (visitor: object, ...expected: number[]) =>
  until(async () =>
    assert.deepEqual(
      await Promise.all(["ide", "ide-3000", "ide-api"].map((host) => statusAt(host, visitor))),
      expected,
    ),
  );

const warnedOf = (key: string, pattern: RegExp) =>
  until(async () => (await warnings(key)).some(({ message }) => pattern.test(message)));

test("the owner gets in, in any letter case, anyone else who is signed in gets 403, and the function may be at zero", async () => {
  await unheard(async () => {
    await gets(OWNER, 200, 200, 200);
    await gets(as("DEV@EXAMPLE.COM"), 200, 200, 200);
    await gets(STRANGER, 403, 403, 403);
    await gets({}, 401, 401, 401);
    await assert.rejects(openSocket("ide", STRANGER.headers), /403/);
    assert.equal(sandbox.activator.process.running(), false);
  });
});

test("a part of a name, an empty identity, a group of the owner's name and a client's own header match nothing", async () => {
  const forged = { "x-auth-request-email": "dev@example.com" };
  for (const visitor of [
    as("dev@example.com.evil.test"),
    as("mydev@example.com"),
    as("dev@exampleXcom"),
    as("eve@example.com,dev@example.com"),
    as("eve@example.com", "dev@example.com"),
    as("eve@example.com", undefined, forged),
    as("", undefined, forged),
    { headers: { cookie: session({}), ...forged } },
  ]) {
    assert.equal(await statusAt("ide", visitor), 403, visitor.headers.cookie);
  }
});

test("no header that a visitor forges, or that a server would read alike, reaches the Pod", async () => {
  const marks = [..."_.!#$%&'*+^`|~"];
  const forged = ["x-auth-request-email", "x-auth-request-groups", ...marks.map((mark) => `x${mark}auth-request-user`)];
  const { headers } = await echo(
    "ide",
    as("dev@example.com", "ops", Object.fromEntries(forged.map((name) => [name, "root"]))),
  );
  assert.deepEqual(
    Object.entries(headers).filter(([name]) => name.includes("auth")),
    [["x-auth-request-user", "dev"]],
  );
});

test("the browser gets the cookies that the auth service renews, beside the Pod's own", async () => {
  const renewed = ["_oauth2_proxy_0=a; Expires=Wed, 21 Oct 2099 07:28:00 GMT", "_oauth2_proxy_1=b"];
  const cookie = session({ "X-Auth-Request-Email": "dev@example.com", "Set-Cookie": renewed });
  const { headers } = await visit("ide", { path: "/cookie", headers: { cookie } });
  assert.deepEqual(headers["set-cookie"], [...renewed, "theme=dark"]);
});

test("a share opens one port to a user, a group or everyone who is signed in, and status says who may enter", async () => {
  await sandbox.annotate("ide", { share: "3000=group:team-a, web = QA@example.com ,\n8000=Signed-In," });
  await gets(QA, 403, 200, 200);
  await gets(MEMBER, 403, 200, 200);
  await gets(STRANGER, 403, 403, 200);
  await gets(as("team-a", "team-ab,qa@example.com"), 403, 403, 200);
  await gets(as("", "team-a"), 403, 403, 403);
  await gets({}, 401, 401, 401);

  const { stdout } = await sandbox.cli("status", "ide");
  assert.deepEqual(
    [...stdout.matchAll(/Who: +(.*)/g)].map(([, who]) => who),
    ["dev@example.com (owner)", "dev@example.com (owner), qa@example.com, group:team-a", "anyone who is signed in"],
  );
  assert.equal((await sandbox.cli("sync", "--dry-run")).stdout, "Nothing to change.\n");

  await sandbox.annotate("ide", { share: "qa@example.com" });
  await gets(QA, 200, 403, 403);
});

test("a share that cannot be read shares nothing, and says why", async () => {
  for (const [entry, why] of [
    ["8000 eve@example.com", /"8000 eve@example.com" is not \[PORT=\]/],
    ["8000=groups:a", /"8000=groups:a" is not/],
    ["99999=public", /does not start with a port/],
    ["8000=group:", /needs a name/],
    ["x".repeat(2048), /longer than 2048/],
  ] as const) {
    await sandbox.annotate("ide", { share: "3000=qa@example.com" });
    await gets(QA, 403, 200, 403);
    await hasStatus("ide", { url: "ide.example.com" });
    await sandbox.annotate("ide", { share: `3000=qa@example.com, ${entry}` });
    await hasStatus("ide", { url: "ide.example.com", reason: "InvalidAnnotation" });
    await gets(QA, 403, 403, 403);
    await gets(OWNER, 200, 200, 200);
    await warnedOf("ide", why);
  }
  await sandbox.annotate("ide", { share: "3000=qa@example.com, 5000=signed-in" });
  await warnedOf("ide", /Port "5000" in gitspace.caddy.share has no host/);
  await gets(QA, 403, 200, 403);
});

test("public needs allowPublic, and never opens the main port, by whatever name", async () => {
  await sandbox.annotate("ide", { share: "3000=public" });
  await hasStatus("ide", { url: "ide.example.com", reason: "ShareNotAllowed" });
  await gets({}, 401, 401, 401);
  await setForward({ ownership: { allowPublic: true } });
  await gets({}, 401, 200, 401);
  await hasStatus("ide", { url: "ide.example.com" });
  const { headers } = await echo("ide-3000", as("dev@example.com", "ops", { "x-auth-request-user": "root" }));
  assert.deepEqual([headers["x-auth-request-user"], headers.cookie], ["", undefined]);

  await sandbox.annotate("ide", { ports: "3000,api,8089", share: "public, 8089=public, ide=public" });
  await warnedOf("ide", /The main port cannot be public/);
  await gets({}, 401, 401, 401);
  assert.equal(await statusAt("ide-8089"), 401);
});

test("a Deployment with no owner answers 503, even on a public port, and has a reason", async () => {
  await sandbox.deploy("orphan", { ports: PORTS, annotations: { ports: "3000", share: "3000=public" } });
  await hasStatus("orphan", { reason: "NoOwner" });
  assert.deepEqual([await statusAt("orphan", OWNER), await statusAt("orphan-3000")], [503, 503]);
  await warnedOf("orphan", /has no gitspace.caddy.owner/);
  await sandbox.annotate("orphan", { owner: "group: " });
  await hasStatus("orphan", { reason: "InvalidAnnotation" });
  assert.equal(await statusAt("orphan", MEMBER), 503);
});

test("a page of another workspace can neither open a WebSocket nor send an unsafe method with its visitor's cookie", async () => {
  // It is a stranger's main host, which beats the claim of ide's port.
  await sandbox.deploy("ide-8089", { annotations: { owner: "eve@example.com" } });
  await serves("ide-8089", "ide-8089", STRANGER);
  const from = (origin: string) => as("dev@example.com", undefined, { origin }).headers;
  const foreign = [
    "https://ide-8089.example.com",
    "https://ide.example.com.evil.test",
    "https://idexexample.com",
    "null",
    "",
  ];
  for (const origin of foreign) {
    await assert.rejects(openSocket("ide", from(origin)), /403/, origin);
    for (const method of ["POST", "PUT", "PATCH", "DELETE", "PROPPATCH"])
      assert.equal(await statusAt("ide", { method, headers: from(origin) }), 403, `${method} ${origin}`);
    assert.equal(await statusAt("ide", { headers: from(origin) }), 200);
  }
  for (const headers of [OWNER.headers, from("https://ide.example.com"), from("http://ide-3000.example.com:8080")]) {
    assert.equal(await statusAt("ide", { method: "POST", headers }), 200);
    (await openSocket("ide", headers)).close();
  }
});

test("a CORS preflight passes without auth only where that is allowed, and nothing else passes as one", async () => {
  const headers = { origin: "https://app.example.org", "access-control-request-method": "PUT" };
  assert.equal(await statusAt("ide", { method: "OPTIONS", headers }), 401);
  await setForward({ allowPreflight: true });
  await serves("ide", "ide", { method: "OPTIONS", headers });
  for (const options of [
    { method: "GET", headers },
    { method: "OPTIONS" },
    { method: "OPTIONS", headers: { origin: headers.origin } },
    { method: "OPTIONS", headers: { ...headers, "content-length": "2" }, body: "ls" },
    { method: "OPTIONS", headers: { ...headers, "transfer-encoding": "chunked" }, body: "ls" },
    { method: "OPTIONS", headers: { ...headers, connection: "Upgrade", upgrade: "websocket" } },
  ]) {
    assert.equal(await statusAt("ide", options), 401, JSON.stringify(options));
  }
});

test("over HTTP/2, where no header announces it, a preflight's body does not reach the Pod", async () => {
  const copy = await sandbox.ownCaddy((port) => `:${port} {\nrespond 404\n}`);
  const { json: ours } = await sandbox.caddy.admin("GET", "/id/caddy-router");
  const { json: server } = await copy.admin("GET", "/config/apps/http/servers/srv0");
  await copy.admin("PATCH", "/config/apps/http/servers/srv0", { ...server, protocols: ["h1", "h2c"], routes: [ours] });
  const client = connect(copy.url);
  const preflight = async (body: string) => {
    const request = client.request(
      {
        ":method": "OPTIONS",
        ":authority": "ide.example.com",
        origin: "https://app.example.org",
        "access-control-request-method": "PUT",
      },
      { endStream: !body },
    );
    return (await once(request.end(body || undefined).resume(), "response"))[0][":status"];
  };
  assert.deepEqual([await preflight(""), await preflight("rm -rf /tmp")], [200, 413]);
  client.destroy();
});

test("an app that uses Authorization itself gets it behind forward auth", async () => {
  const { headers } = await echo("ide", as("dev@example.com", undefined, { authorization: "token abc" }));
  assert.equal(headers.authorization, "token abc");
});

test("an owner that no policy checks gets a warning, and a bare `ownership:` that reaches the API server does check", async () => {
  await setForward({ ownership: null });
  await hasStatus("ide", { url: "ide.example.com", reason: "HostConflict" });
  await warnedOf("ide-8089", /no RoutePolicy checks it/);
  await gets(STRANGER, 200, 200, 200);
  const { apiVersion, kind, spec } = await sandbox.kube.get("RoutePolicy", "platform", "owners");
  spec.auth.forward.ownership = null;
  const bare = JSON.stringify({ apiVersion, kind, metadata: { namespace: "platform", name: "owners" }, spec });
  await sandbox.kube.delete("RoutePolicy", "platform", "owners");
  await sandbox.kubectl(["apply", "--server-side", "-f", "-"], bare);
  await gets(STRANGER, 403, 403, 403);
});

test("a new owner shuts out the old one's next request, and a restart cuts the WebSocket that was open", async () => {
  const socket = await openSocket("ide", OWNER.headers);
  await sandbox.annotate("ide", { owner: "qa@example.com" });
  await answers("ide", 403, OWNER);
  assert.equal(await socket.say("ls"), "ls");
  await sandbox.kubectl(["rollout", "restart", "deployment/ide"]);
  await until(() =>
    socket.say("ls").then(
      () => false,
      () => true,
    ),
  );
  await serves("ide", "ide", QA);
});

test("the identity may come in other headers", async () => {
  await setForward({ ownership: { userHeader: "remote-user", groupsHeader: "REMOTE-GROUPS" } });
  await sandbox.annotate("ide", { share: "3000=group:cn=Team A" });
  await gets(QA, 403, 403, 403);
  await gets({ headers: { cookie: session({ "Remote-User": "qa@example.com" }) } }, 200, 200, 200);
  await gets(
    { headers: { cookie: session({ "Remote-User": "x", "Remote-Groups": ["a", "cn=team a"] }) } },
    403,
    200,
    403,
  );
  await setForward({ ownership: { userHeader: null, groupsHeader: null } });
  await gets(QA, 200, 200, 200);
});

test("many owners share one handler list, and many policies each keep their own", async () => {
  const sharedHandlers = async () => {
    const ours = JSON.stringify((await sandbox.caddy.admin("GET", "/id/caddy-router/handle")).json);
    return [ours.match(/"uri":"\/oauth2\/auth\?"/g).length, ours.match(/"error":"caddy-router: notYours"/g).length];
  };
  await sandbox.quiet();
  const before = await sharedHandlers();
  const names = range(25).map((index) => `many-${index}`);
  await inParallel(names, 8, async (name) => {
    await sandbox.deploy(name, { annotations: { owner: name } });
    await applyPolicy(sandbox, "default", name, {
      targetRefs: [{ name }],
      requestHeaders: { set: { "X-Policy": name } },
    });
  });
  await sandbox.quiet();
  for (const [index, name] of names.entries()) {
    assert.equal((await echo(name, as(name))).headers["x-policy"], name);
    assert.equal(await statusAt(name, as(names.at(index - 1))), 403);
  }
  assert.deepEqual(await sharedHandlers(), before);
});

test("while policies cannot be read, a new instance keeps the check, and still follows a change of owner", async () => {
  const name = "caddy-router:caddy-system";
  const { rules } = await sandbox.kube.get("Role", "platform", name);
  const without = rules.filter(({ resources }) => !resources.includes("routepolicies"));
  await unheard(() => sandbox.kube.patch("Role", "platform", name, { rules: without }));
  await sandbox.annotate("ide", { owner: "dev@example.com" });
  await gets(OWNER, 200, 200, 200);
  await gets(QA, 403, 403, 403);
  await gets(as("x", "cn=team a"), 403, 200, 403);
  assert.match((await visit("login", { path: "/oauth2/start" })).text, /Sign in here/);
  await sandbox.kube.patch("Role", "platform", name, { rules });
  await until(async () => (await sandbox.relay.ping()).at(-1) === 204);
});

/** Each row is one letter in its cases, or one other piece of text. The oracle knows names only as row numbers. */
const PIECES = [
  ...["aA", "kK", "sS", "iI", "éÉ", "жЖ", "σΣς", "𐐨𐐀"].map((cases) => [...cases]),
  ...[..."\u212aſıß名😀.*+?|^$()[]{}\\\"'=:@-,"].map((mark) => [mark]),
  ...["{}", ".*", "\\{", "{1}", "[^,]", "$1"].map((text) => [text]),
];

test("names of any text admit exactly whom an independent oracle admits (seed 7)", async () => {
  const random = seeded(7);
  const piecesOf = (allowed) => range(1 + random.below(3)).map(() => random.pick(allowed));
  const noComma = PIECES.filter(([text]) => !text.includes(","));
  const spell = (name) => name.map((cases) => random.pick(cases)).join("");
  const same = (a, b) => a.map(([text]) => text).join("") === b.map(([text]) => text).join("");
  const nearly = (name) =>
    random.pick([name, name, name.slice(1), [...name, random.pick(PIECES)], name.with(0, random.pick(PIECES))]);
  const placeholder = [..."{http.vars.caddy_router_user}"].map((mark) =>
    /[a-z]/.test(mark) ? [mark, mark.toUpperCase()] : [mark],
  );
  const [k, s, kelvin, longS] = ["k", "s", "\u212a", "ſ"].map((mark) => PIECES.find(([text]) => text === mark));

  const workspaces = range(16).map((index) => ({
    name: `text-${index}`,
    owner: [placeholder, [k], [s]][index] ?? piecesOf(PIECES),
    users: range(random.below(3)).map(() => piecesOf(noComma)),
    groups: range(random.below(3)).map(() => piecesOf(noComma)),
  }));
  await inParallel(workspaces, 8, async ({ name, owner, users, groups }) => {
    const share = [
      ...users.map((user) => `user:${spell(user)}`),
      ...groups.map((group) => `group:${spell(group)}`),
    ].join();
    await sandbox.deploy(name, { annotations: { owner: spell(owner), share } });
    await hasStatus(name, { url: `${name}.example.com` });
  });

  const counts = { 200: 0, 403: 0 };
  for (const { name, owner, users, groups } of workspaces) {
    const known = [owner, ...users, ...groups, [kelvin], [longS]];
    for (const user of [...known, ...range(25).map(() => nearly(random.pick(known)))]) {
      const memberOf = range(random.below(3)).map(() =>
        nearly(random.pick(known)).filter(([text]) => !text.includes(",")),
      );
      const isNamed = [owner, ...users].some((one) => same(one, user));
      const isMember = user.length > 0 && groups.some((group) => memberOf.some((one) => same(one, group)));
      const [expected, visitor] = [isNamed || isMember ? 200 : 403, [spell(user), memberOf.map(spell).join()] as const];
      assert.equal(await statusAt(name, as(...visitor)), expected, JSON.stringify({ visitor, owner, users, groups }));
      counts[expected]++;
    }
  }
  assert(counts[200] > 100 && counts[403] > 100, JSON.stringify(counts));
  assert.equal((await sandbox.cli("sync", "--dry-run")).stdout, "Nothing to change.\n");
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, policy } from "../sandbox/objects.ts";
import { session } from "../sandbox/stand-ins/app.ts";
import { range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { as } from "../support/login.ts";
import { MEMBER, OWNER, PORTS, QA, STRANGER, useWorkspaceRouter } from "../support/private-workspace.ts";

const router = useWorkspaceRouter();
const { apply, deploy, annotate, rollOut, visit, statusAt, serves, echo, openSocket, gets, setForward } = router;

test("the owner gets in, in any letter case, and anyone else who is signed in gets 403", async () => {
  await gets(OWNER, 200, 200, 200);
  await gets(as("DEV@EXAMPLE.COM"), 200, 200, 200);
  await gets(STRANGER, 403, 403, 403);
  await gets({}, 401, 401, 401);
  await assert.rejects(openSocket("ide", STRANGER.headers), /403/);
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

test("a Deployment with no owner answers 503, even on a public port", async () => {
  await setForward({ ownership: { allowPublic: true } });
  await deploy("orphan", { ports: PORTS, annotations: { ports: "3000", share: "3000=public" } });
  assert.deepEqual([await statusAt("orphan", OWNER), await statusAt("orphan-3000")], [503, 503]);
  await annotate("orphan", { owner: "group: " });
  assert.equal(await statusAt("orphan", MEMBER), 503);
});

test("an app that uses Authorization itself gets it behind forward auth", async () => {
  const { headers } = await echo("ide", as("dev@example.com", undefined, { authorization: "token abc" }));
  assert.equal(headers.authorization, "token abc");
});

test("an owner that no policy checks closes every host", async () => {
  await setForward({ ownership: null });
  await gets(STRANGER, 503, 503, 503);
  await setForward({ ownership: {} });
  await gets(STRANGER, 403, 403, 403);
});

test("a new owner shuts out the old one's next request, and a restart cuts the WebSocket that was open", async () => {
  const socket = await openSocket("ide", OWNER.headers);
  await annotate("ide", { owner: "qa@example.com" });
  assert.equal(await statusAt("ide", OWNER), 403);
  assert.equal(await socket.say("ls"), "ls");
  await rollOut("ide");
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
  await annotate("ide", { share: "3000=group:cn=Team A" });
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
    const ours = JSON.stringify((await router.caddy.admin("GET", "/id/caddy-router/handle")).json);
    return [ours.match(/"uri":"\/oauth2\/auth\?"/g).length, ours.match(/"error":"caddy-router: notYours"/g).length];
  };
  const before = await sharedHandlers();
  const names = range(25).map((index) => `many-${index}`);
  await apply(
    ...names.flatMap((name) => [
      deployment(name, { annotations: { owner: name } }),
      policy(name, {
        targetRefs: [{ name }],
        requestHeaders: { set: { "X-Policy": name } },
      }),
    ]),
  );
  for (const [index, name] of names.entries()) {
    assert.equal((await echo(name, as(name))).headers["x-policy"], name);
    assert.equal(await statusAt(name, as(names.at(index - 1))), 403);
  }
  assert.deepEqual(await sharedHandlers(), before);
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
    users: range(random.below(3)).map(() => piecesOf(PIECES)),
    groups: range(random.below(3)).map(() => piecesOf(noComma)),
  }));
  for (const { name, owner, users, groups } of workspaces) {
    const quoted = (kind: string) => (name) => `${kind}:"${spell(name).replaceAll('"', '""')}"`;
    const share = [...users.map(quoted("user")), ...groups.map(quoted("group"))].join();
    await deploy(name, { annotations: { owner: quoted("user")(owner), share } });
  }

  const counts = { 200: 0, 403: 0 };
  for (const { name, owner, users, groups } of workspaces) {
    const known = [owner, ...users, ...groups, [kelvin], [longS]];
    for (const user of [...known, ...range(25).map(() => nearly(random.pick(known)))]) {
      const memberOf = range(random.below(3)).map(() =>
        nearly(random.pick(known)).filter(([text]) => !text.includes(",")),
      );
      const isNamed = [owner, ...users].some((one) => same(one, user));
      const isMember =
        user.length > 0 &&
        groups.some((group) => memberOf.some((one) => same(one, group) || same(one, [['"'], ...group, ['"']])));
      const [expected, visitor] = [isNamed || isMember ? 200 : 403, [spell(user), memberOf.map(spell).join()] as const];
      assert.equal(await statusAt(name, as(...visitor)), expected, JSON.stringify({ visitor, owner, users, groups }));
      counts[expected]++;
    }
  }
  assert(counts[200] > 100 && counts[403] > 100, JSON.stringify(counts));
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { as, SIGN_OUT } from "../support/login.ts";
import { requiringOwners, useRouter } from "../support/router.ts";

const [OWNER, GUEST] = [as("dev@example.com"), as("guest@example.com")];

const { patch, deploy, annotate, statusAt, openSocket } = useRouter(
  requiringOwners({ ...SIGN_OUT, allowPreflight: true, ownership: { allowPublic: true }, recheck: " 5 S" }),
);

const statusesAt = (host: string, ...visitors: object[]) =>
  Promise.all(visitors.map((visitor) => statusAt(host, visitor)));

const setOwnership = (ownership: object) =>
  patch("RoutePolicy", "platform/owners", { spec: { auth: { forward: { ownership } } } });

test("a group can be the owner, and a user of that name is not", async () => {
  await deploy("team", { annotations: { owner: " Group : Team-A ", share: "guest@example.com, group:qa" } });
  const visitors = [as("a", "x,team-a"), GUEST, as("b", "qa"), as("group:team-a"), as("team-a"), as("", "team-a")];
  assert.deepEqual(await statusesAt("team", ...visitors), [200, 200, 200, 403, 403, 403]);
});

test("a guest's socket ends at the recheck after their share is removed, and the owner's can open again", async () => {
  await deploy("shell", { annotations: { owner: "dev@example.com", share: "guest@example.com" } });
  const socket = await openSocket("shell", GUEST.headers);
  assert.equal(await socket.say("ls"), "ls");
  await annotate("shell", { share: null });
  await until(() => assert.rejects(socket.say("ls")), { everyMs: 200 });
  await assert.rejects(openSocket("shell", GUEST.headers), /403/);
  assert.equal(await (await openSocket("shell", OWNER.headers)).say("ls"), "ls");
});

test("deny shuts out a user even as owner, and a group even with a share", async () => {
  await deploy("left", { annotations: { owner: "leaver@example.com", share: "signed-in" } });
  const visitors = [
    as("Leaver@example.com"),
    as("x", "a, SUSPENDED"),
    as("suspended"),
    as("y", "leaver@example.com"),
    GUEST,
  ];
  assert.deepEqual(await statusesAt("left", ...visitors), [200, 200, 200, 200, 200]);
  await setOwnership({ deny: ["leaver@example.com", "group:suspended"] });
  assert.deepEqual(await statusesAt("left", ...visitors), [403, 403, 200, 200, 200]);
});

test("beside a deny list, a public port and a preflight still need no name", async () => {
  await deploy("hooks", {
    ports: { main: 8089, web: 3000 },
    annotations: { owner: "dev", ports: "3000", share: "3000=public" },
  });
  const preflight = {
    method: "OPTIONS",
    headers: { origin: "https://a.example.org", "access-control-request-method": "PUT" },
  };
  assert.deepEqual([await statusesAt("hooks-3000", {}), await statusesAt("hooks", preflight, {})], [[200], [200, 401]]);
});

test("a denied name works as typed and stays text", async () => {
  const deny = [" Guest@Example.com ", 'USER: a"b\\ {env.HOME}', ".*"];
  await setOwnership({ deny });
  assert.deepEqual(await statusesAt("left", GUEST, as('a"b\\ {env.HOME}'), as(".*"), OWNER), [403, 403, 403, 200]);
});

test("an ambiguous entry denies each of its readings", async () => {
  await setOwnership({ deny: ["a@example.com, b@example.com", "group:x,y"] });
  const visitors = [as("a@example.com"), as("b@example.com"), as("c", "x"), as("c", "y"), as("y"), GUEST];
  assert.deepEqual(await statusesAt("left", ...visitors), [403, 403, 403, 403, 403, 200]);
});

/** How each auth service lists the groups `ops`, `team-a` and `qa`, by its source. */
const GROUP_LISTS = [
  ["oauth2-proxy, Authelia and Tinyauth", null, "ops,team-a,qa"],
  ["Vouch Proxy", null, '"ops","team-a","qa"'],
  ["traefik-forward-auth, on a line each", null, ["ops", "team-a", "qa"]],
  ["authentik", "|", "ops|team-a|qa"],
  ["caddy-security", " ", "ops team-a qa"],
  ["Oathkeeper's print", " ", "[ops team-a qa]"],
  ["a service that uses semicolons", ";", "ops; team-a; qa"],
] as const;

for (const [name, groupsSeparator, list] of GROUP_LISTS) {
  test(`the groups of ${name} are denied without a setting, and admitted with their separator`, async () => {
    const member = as("sam", list as string);
    for (const group of ["ops", "team-a", "qa"]) {
      await setOwnership({ deny: [`group:${group}`], groupsSeparator: null });
      assert.deepEqual(await statusesAt("left", member, GUEST), [403, 200], group);
    }
    await setOwnership({ deny: ["group:team"], groupsSeparator });
    assert.deepEqual(await statusesAt("team", member, as("eve", String(list).replace(/-a|qa/g, "$&b"))), [200, 403]);
  });
}

test("with a separator named, a space no longer splits a group for deny", async () => {
  await setOwnership({ deny: ["group:admins"], groupsSeparator: "," });
  assert.deepEqual(await statusesAt("left", as("a", "domain admins"), as("b", "x|admins")), [200, 403]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { as } from "../support/login.ts";
import { MEMBER, OWNER, QA, STRANGER, usePrivateWorkspace } from "../support/private-workspace.ts";

const { sandbox, echo, hasStatus, statusAt, gets, annotate, setForward, warnedOf } = usePrivateWorkspace();

test("a share opens one port to a user, a group or everyone who is signed in, and status says who may enter", async () => {
  await annotate({ share: "3000=group:team-a, web = QA@example.com ,\n8000=Signed-In," });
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

  await annotate({ share: "qa@example.com" });
  await gets(QA, 200, 403, 403);
});

test("a share that cannot be read shares nothing, and says why", async () => {
  for (const [entry, why] of [
    ["8000 eve@example.com", /"8000 eve@example.com" is not \[PORT=\]/],
    ["8000=groups:a", /"8000=groups:a" is not/],
    ["guest@example.com", /write 3000=guest@example.com. For the main port, put it before/],
    ["signed-in", /write 3000=signed-in/],
    ["99999=public", /does not start with a port/],
    ["8000=group:", /needs a name/],
    ["x".repeat(2048), /longer than 2048/],
  ] as const) {
    await annotate({ share: "3000=qa@example.com" });
    await gets(QA, 403, 200, 403);
    await hasStatus("ide", { url: "ide.example.com" });
    await annotate({ share: `3000=qa@example.com, ${entry}` });
    await hasStatus("ide", { url: "ide.example.com", reason: "InvalidAnnotation" });
    await gets(QA, 403, 403, 403);
    await gets(OWNER, 200, 200, 200);
    await warnedOf("ide", why);
  }
});

test("a group whose name holds commas shares nothing until it is quoted, and doctor lists it", async () => {
  const [web, otherWeb] = ["teams", "partners"].map((unit) => as("sam", `cn=web,ou=${unit},dc=example,dc=org`));
  await annotate({ share: "group:cn=web,ou=teams,dc=example,dc=org" });
  await warnedOf("ide", /port "ou" has no host.*quote that name/);
  await gets(otherWeb, 403, 403, 403);
  assert.match((await sandbox.cli("doctor")).stdout, /shares +warn .*\n +default\/ide: .*port "ou" has no host/);
  await annotate({ share: 'group:"cn=web,ou=teams,dc=example,dc=org"' });
  await gets(web, 200, 403, 403);
  await gets(otherWeb, 403, 403, 403);
});

test("the owner may be written as a share spells a user", async () => {
  await annotate({ owner: "user:dev@example.com", share: "" });
  await gets(OWNER, 200, 200, 200);
});

test("public needs allowPublic, and never opens the main port, by whatever name", async () => {
  await annotate({ share: "3000=public" });
  await hasStatus("ide", { url: "ide.example.com", reason: "ShareNotAllowed" });
  await gets({}, 401, 401, 401);
  await setForward({ ownership: { allowPublic: true } });
  await gets({}, 401, 200, 401);
  await hasStatus("ide", { url: "ide.example.com" });
  const { headers } = await echo("ide-3000", as("dev@example.com", "ops", { "x-auth-request-user": "root" }));
  assert.deepEqual([headers["x-auth-request-user"], headers.cookie], ["", undefined]);

  await annotate({ ports: "3000,api,8089", share: "public, 8089=public, ide=public" });
  await warnedOf("ide", /The main port cannot be public/);
  await gets({}, 401, 401, 401);
  assert.equal(await statusAt("ide-8089"), 401);
});

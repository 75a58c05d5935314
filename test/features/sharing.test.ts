import assert from "node:assert/strict";
import { test } from "node:test";
import { as } from "../support/login.ts";
import { MEMBER, OWNER, QA, STRANGER, useWorkspaceRouter } from "../support/private-workspace.ts";

const { annotate, statusAt, echo, gets, setForward } = useWorkspaceRouter();

test("a share opens one port to a user, a group or everyone who is signed in", async () => {
  await annotate("ide", { share: "3000=group:team-a, web = QA@example.com ,\n8000=Signed-In," });
  await gets(QA, 403, 200, 200);
  await gets(MEMBER, 403, 200, 200);
  await gets(STRANGER, 403, 403, 200);
  await gets(as("team-a", "team-ab,qa@example.com"), 403, 403, 200);
  await gets(as("", "team-a"), 403, 403, 403);
  await gets({}, 401, 401, 401);

  await annotate("ide", { share: "qa@example.com" });
  await gets(QA, 200, 403, 403);
});

test("one entry that cannot be read ends the other shares, and the owner still gets in", async () => {
  await annotate("ide", { share: "3000=qa@example.com" });
  await gets(QA, 403, 200, 403);
  await annotate("ide", { share: "3000=qa@example.com, 8000 eve@example.com" });
  await gets(QA, 403, 403, 403);
  await gets(OWNER, 200, 200, 200);
});

test("a group whose name holds commas shares nothing until it is quoted", async () => {
  const [web, otherWeb] = ["teams", "partners"].map((unit) => as("sam", `cn=web,ou=${unit},dc=example,dc=org`));
  await annotate("ide", { share: "group:cn=web,ou=teams,dc=example,dc=org" });
  await gets(otherWeb, 403, 403, 403);
  await annotate("ide", { share: 'group:"cn=web,ou=teams,dc=example,dc=org"' });
  await gets(web, 200, 403, 403);
  await gets(otherWeb, 403, 403, 403);
});

test("the owner may be written as a share spells a user", async () => {
  await annotate("ide", { owner: "user:dev@example.com", share: "" });
  await gets(OWNER, 200, 200, 200);
});

test("public needs allowPublic, and never opens the main port, by whatever name", async () => {
  await annotate("ide", { share: "3000=public" });
  await gets({}, 401, 401, 401);
  await setForward({ ownership: { allowPublic: true } });
  await gets({}, 401, 200, 401);
  const { headers } = await echo("ide-3000", as("dev@example.com", "ops", { "x-auth-request-user": "root" }));
  assert.deepEqual([headers["x-auth-request-user"], headers.cookie], ["", undefined]);

  await annotate("ide", { ports: "3000,api,8089", share: "public, 8089=public, ide=public" });
  await gets({}, 401, 401, 401);
  assert.equal(await statusAt("ide-8089"), 401);
});

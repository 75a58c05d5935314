import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, policy, service } from "../sandbox/objects.ts";
import { as } from "../support/login.ts";
import { requiringOwners, useRouter } from "../support/router.ts";

const forward = { service: "second", port: 8089, stripCookies: ["_oauth2_proxy*", "second"] };
const targetRefs = [{ namespace: "default", name: "special" }];
const annotations = { owner: "dev" };

const { apply, attach, visit, answers, serves, seen } = useRouter([
  // It is older than the policy for everyone, and its Service does not exist yet.
  policy("exception", { targetRefs, auth: { forward, ignoreOwner: true } }, "platform"),
  ...requiringOwners({}, { enforce: false }),
  deployment("special", { annotations }),
  deployment("plain", { annotations }),
  deployment("second", { namespace: "platform", annotations }),
]);

const VISITOR = { cookie: `${as("dev").headers.cookie}; second=1; theme=dark` };

async function cookieAt(host: string, key = host) {
  const { text } = await serves(host, key, { path: "/echo", headers: VISITOR });
  return JSON.parse(text).headers.cookie;
}

async function assertLoginKeepsItsCookie() {
  const { text } = await visit("login", { path: "/oauth2/start", headers: { cookie: "_oauth2_proxy_csrf=1" } });
  assert.match(text, /You sent _oauth2_proxy_csrf=1/);
}

test("a policy for one Deployment with a missing auth Service closes only that Deployment", async () => {
  await answers("special", 503);
  assert.equal(await cookieAt("plain"), "theme=dark");
  await assertLoginKeepsItsCookie();
  assert.equal(await cookieAt("second", "platform/second"), "second=1; theme=dark");
});

test("once that Service exists, sign-in still works, and only the login host gets the login cookie", async () => {
  await apply(service("second", {}, "platform"));
  assert.equal(await cookieAt("special"), "theme=dark");
  await assertLoginKeepsItsCookie();
  assert.equal(await cookieAt("plain"), "theme=dark");
  assert.equal(await cookieAt("second", "platform/second"), "second=1; theme=dark");
});

test("a tenant who names the login cookie for an auth Service of their own does not get it", async () => {
  await apply(service("plain"));
  await attach("mine", {
    auth: { forward: { service: "plain", port: 8089 }, ignoreOwner: true },
  });
  seen.length = 0;
  await visit("plain", { headers: VISITOR });
  assert.deepEqual(
    seen.map(({ headers }) => headers.cookie),
    ["theme=dark", "theme=dark"],
  );
});

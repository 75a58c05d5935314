import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, policy } from "../sandbox/objects.ts";
import { session } from "../sandbox/stand-ins/app.ts";
import { until } from "../sandbox/waiting.ts";
import { basic, SECRET_HASH } from "../support/expect.ts";
import { as, SIGN_IN } from "../support/login.ts";
import { loginIn, useRouter } from "../support/router.ts";

const router = useRouter(
  [
    ...loginIn("team"),
    policy("owners", { auth: { forward: { ...SIGN_IN, ownership: { deny: ["leaver"] } } } }, "team"),
    deployment("ide", { namespace: "team", annotations: { owner: "dev" } }),
    deployment("plain"),
  ],
  { ACCESS_LOG: "true" },
);
const { attach, visit, echo, openSocket } = router;

test("a Pod gets the same request as where no login exists", async () => {
  const headersAt = async (host: string, cookies: string[]) => {
    const { headers } = await echo(host, { headers: cookies.length > 0 ? { cookie: cookies.join("; ") } : {} });
    return JSON.stringify(headers).replaceAll(host, "HOST");
  };
  const login = as("dev").headers.cookie;
  for (const own of [[], ["a=1"], ["a=1", "b=2"]]) {
    const expected = await headersAt("plain", own);
    assert.equal(await headersAt("ide", [login, ...own, "_oauth2_proxy_csrf=1"]), expected);
  }
});

test("20 KiB of login cookies are served", async () => {
  const cookie = `${as("dev").headers.cookie}; _oauth2_proxy_1=${"x".repeat(20 * 1024)}`;
  assert.equal((await visit("ide", { headers: { cookie } })).status, 200);
});

test("Origin: null passes only when the browser says that the page is of the same origin", async () => {
  const post = async (site?: string) =>
    (
      await visit("ide", {
        method: "POST",
        ...as("dev", undefined, { origin: "null", ...(site && { "sec-fetch-site": site }) }),
      })
    ).status;
  assert.deepEqual(
    await Promise.all(["same-origin", "same-site", "cross-site", undefined].map(post)),
    [200, 403, 403, 403],
  );
});

test("the access log names the user as text, also one who was refused", async () => {
  const users = [{ name: "ops", bcrypt: SECRET_HASH }];
  await attach("password", { auth: { basic: { users } } });
  const odd = 'a"b {env.HOME} <i>';
  const banned = session({ "X-Auth-Request-Email": "banned" }).replace("=dev", "=banned");
  const visits = [
    ["ide", as("dev"), 200, "dev"],
    ["ide", as(odd), 403, odd],
    ["ide", as("leaver"), 403, "leaver"],
    ["ide", { headers: { cookie: banned } }, 403, "banned"],
    ["ide", { headers: { "x-auth-request-email": "forged" } }, 401, null],
    ["plain", { headers: basic("ops") }, 200, "ops"],
  ] as const;
  const logged = (check: (line) => boolean) =>
    until(
      () =>
        router.caddy.process.lines
          .filter((line) => line.includes("http.log.access"))
          .map((line) => JSON.parse(line))
          .find(check) ?? false,
    );
  for (const [index, [host, options, ...expected]] of visits.entries()) {
    await visit(host, { path: `/visit-${index}`, ...options });
    const { status, user } = await logged(({ request }) => request.uri === `/visit-${index}`);
    assert.deepEqual([status, user], expected);
  }
  (await openSocket("ide", as("DEV").headers)).close();
  assert.equal((await logged(({ status }) => status === 101)).user, "DEV");
});

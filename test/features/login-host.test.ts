import assert from "node:assert/strict";
import { test } from "node:test";
import { policy, service } from "../sandbox/objects.ts";
import { basic, SECRET_HASH } from "../support/expect.ts";
import { as, SIGN_IN } from "../support/login.ts";
import { loginIn, requiringOwners, useRouter } from "../support/router.ts";

/** A request comes from this address unless it names another. */
const BALANCER = "127.0.0.1";

const router = useRouter([], { HOST_LABEL: "host", TRUSTED_PROXIES: BALANCER });
const { apply, patch, deploy, annotate, scale, remove, attach, visit, answers, serves, seen } = router;

const OPEN = { auth: { none: {} } };
const signInAt = (name: string) => ({
  forward: { ...SIGN_IN, signInURL: `https://${name}.Example.com:443/oauth2/start` },
});
const signInPage = (host: string, headers = {}) => answers(host, 200, { path: "/oauth2/start", headers });

test("an enforced policy leaves its own login host open, which gets its cookie whatever the Deployment is named", async () => {
  await apply(
    ...loginIn("team-a", "door", {
      ports: { auth: 8089, metrics: 9090 },
      annotations: { ports: "9090" },
    }),
  );
  await deploy("team-a/shell");
  await attach("login", { enforce: true, auth: signInAt("door") }, "team-a");
  assert.match((await signInPage("door", { cookie: "_oauth2_proxy_csrf=1" })).text, /You sent _oauth2_proxy_csrf=1/);
  await answers("shell", 401);
  await answers("door-9090", 401);
});

test("signInURL opens no host that is not the auth Service's own port", async () => {
  await deploy("team-b/sidecar", { ports: { ide: 8089, auth: 4180 } });
  await apply(service("login", { selector: { app: "sidecar" }, ports: [{ port: 4180 }] }, "team-b"));
  await attach("login", { auth: signInAt("sidecar") }, "team-b");
  // The sidecar admits everyone, so only its being asked shows that the host is guarded.
  seen.length = 0;
  await visit("sidecar");
  assert.deepEqual(
    seen.map(({ port }) => port),
    [4180, 8089],
  );
  await remove("RoutePolicy", "team-b/login");

  await patch("RoutePolicy", "team-a/login", { spec: { auth: signInAt("shell") } });
  await answers("door", 401);
  await answers("shell", 401);
  await patch("RoutePolicy", "team-a/login", { spec: { auth: signInAt("door") } });
  await signInPage("door");
});

test("in POLICY_NAMESPACE the login Deployment takes its host from an older tenant's, and keeps it while stopped", async () => {
  await deploy("login");
  await annotate("login", { owner: "eve" });
  await apply(...requiringOwners());
  await signInPage("login");
  await scale("platform/login", 0);
  await answers("login", 404);
  await scale("platform/login", 1);
  await signInPage("login");
});

test("a tenant's look-alike of the login Deployment is guarded like any other, also at the login host", async () => {
  await patch("Deployment", "platform/login", { metadata: { labels: { host: "moved" } } });
  await answers("login", 401, { path: "/oauth2/start" });
  await patch("Deployment", "platform/login", { metadata: { labels: { host: null } } });
  await signInPage("login");
});

test("a tenant's own login host does not get out of the wider policy", async () => {
  await annotate("team-a/door", { owner: "dev" });
  await answers("door", 401, { path: "/oauth2/start" });
});

test("without a namespace, a newer policy for one Deployment loses to the older one", async () => {
  for (const namespace of ["team-a", "team-b"]) {
    await deploy(`${namespace}/docs`, {
      labels: { host: `docs-${namespace}` },
      ports: { main: 8089, web: 3000 },
      annotations: { owner: "dev", ports: "3000" },
    });
    await serves(`docs-${namespace}`, `${namespace}/docs`, as("dev"));
  }
  await attach("public-docs", { targetRefs: [{ name: "docs" }], ...OPEN }, "platform");
  assert.equal((await visit("docs-team-a")).status, 401);
});

test("with a namespace, it makes one exception to the enforced policy, which a tenant still cannot change", async () => {
  const targetRefs = [{ namespace: "team-a", name: "docs" }];
  await patch("RoutePolicy", "platform/public-docs", { spec: { targetRefs } });
  await serves("docs-team-a", "team-a/docs");
  assert.equal((await visit("docs-team-b")).status, 401);

  const auth = { basic: { users: [{ name: "ops", bcrypt: SECRET_HASH }] } };
  await attach("web", { targetRefs: [{ ...targetRefs[0], sectionName: "web" }], auth }, "platform");
  await attach("mine", { targetRefs: [{ name: "docs", sectionName: "web" }], ...OPEN }, "team-a");
  await answers("docs-team-a-3000", 401);
  await serves("docs-team-a-3000", "team-a/docs", { headers: basic("ops") });
  await serves("docs-team-a", "team-a/docs");
});

test("an exception that cannot be applied closes its own target, and not the login host of that name", async () => {
  await apply(
    policy(
      "typo",
      { targetRefs: [{ namespace: "default", name: "login" }], auth: { forward: { service: "none", port: 80 } } },
      "platform",
    ),
  );
  assert.equal((await visit("login", { path: "/oauth2/start" })).status, 200);
});

test("outside POLICY_NAMESPACE a ref with a namespace does nothing to that namespace", async () => {
  await apply(policy("reach", { targetRefs: [{ namespace: "team-b", name: "docs" }], ...OPEN }, "team-a"));
  assert.equal((await visit("docs-team-b")).status, 401);
  await serves("docs-team-b", "team-b/docs", as("dev"));
});

test("the way back from sign-in has the scheme that a trusted balancer saw, and nobody else's", async () => {
  const wayBack = async (localAddress: string) => {
    const headers = { accept: "text/html", "x-forwarded-proto": "https" };
    return new URL((await answers("docs-team-b", 302, { localAddress, headers })).headers.location).searchParams.get(
      "rd",
    );
  };
  const [balancer, visitor] = [BALANCER, `${router.prefix}.0.9`];
  assert.equal(await wayBack(balancer), "https://docs-team-b.example.com/");
  assert.equal(await wayBack(visitor), "http://docs-team-b.example.com/");
});

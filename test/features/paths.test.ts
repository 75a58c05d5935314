import assert from "node:assert/strict";
import { test } from "node:test";
import { call } from "../sandbox/http.ts";
import { deployment } from "../sandbox/objects.ts";
import { INLINE } from "../sandbox/sandbox.ts";
import { range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { as } from "../support/login.ts";
import { requiringOwners, useRouter } from "../support/router.ts";

const PATHS = " /api/ = API, api/v2/*=next,\n/hooks=api : hooks, /gone=missing";
const [DEV, QA, STRANGER] = [as("dev"), as("qa"), as("eve")];

const router = useRouter(
  [
    ...requiringOwners({ signInURL: undefined, ownership: { allowPublic: true } }),
    deployment("api", {
      ports: { main: 8089, hooks: 8081 },
      annotations: { owner: "dev", ports: "8081", share: "qa, 8081=public", "paths-from": "other, Web" },
    }),
    deployment("next", { annotations: { owner: "qa", "paths-from": "web" } }),
    deployment("web", { annotations: { owner: "dev", paths: PATHS, hosts: "shop.example.org", ports: "8089" } }),
  ],
  { ALLOWED_DOMAINS: "default=example.org" },
);
const { deploy, annotate, scale, remove, openSocket, seen } = router;

/** The Deployment and the port that answered, or else the status. The path is sent as it is. */
async function reached(path: string, visitor: { headers?: object } = DEV, host = "web.example.com", method = "GET") {
  const send = () => call(router.caddy.url, { path, method, headers: { host, ...visitor.headers } });
  const { status, headers } = await (INLINE ? until(send) : send());
  return status === 200 ? `${String(headers["x-deployment"]).replace("default/", "")}:${headers["x-port"]}` : status;
}

test("prefixes match whole segments on the main and custom hosts, and the longest wins", async () => {
  const expected = {
    "/": "web:8089",
    "/api": "api:8089",
    "/api/?x=/hooks": "api:8089",
    "/api/v22": "api:8089",
    "/api/a%20b@c": "api:8089",
    [`/api/${"long".repeat(5_000)}`]: "api:8089",
    "/apiary": "web:8089",
    "/api@x": "web:8089",
    "/API": "web:8089",
    "/x/api": "web:8089",
    "//api/./x": "api:8089",
    "/%61pi": "api:8089",
    "/hooks/github": "api:8081",
    "/hooks/../x": "web:8089",
  };
  for (const host of ["web.example.com", "Shop.Example.org.:80"]) {
    for (const [path, end] of Object.entries(expected))
      assert.equal(await reached(path, DEV, host), end, host + path.slice(0, 30));
  }
  assert.equal(await reached("/api/v2/x", QA), "next:8089");
  assert.equal(await reached("/api", DEV, "web-8089.example.com"), "web:8089");
  assert.equal(await reached("/", as("dev", undefined, { "x-path": "/api" })), "web:8089");
});

test("the Pod gets the path as it was sent", async () => {
  seen.length = 0;
  const path = "/x/..//%61pi/a%2Fb;c?d=%2F";
  await reached(path);
  assert.deepEqual([seen.at(-1).deployment, seen.at(-1).url], ["default/api", path]);
});

test("a path keeps its target's guard, and the host counts as the target's own origin", async () => {
  const at = (visitor: object) => Promise.all(["/", "/api", "/api/v2", "/hooks"].map((path) => reached(path, visitor)));
  assert.deepEqual(await at(DEV), ["web:8089", "api:8089", 403, "api:8081"]);
  assert.deepEqual(await at(QA), [403, "api:8089", "next:8089", "api:8081"]);
  assert.deepEqual(await at({}), [401, 401, 401, "api:8081"]);
  const post = (origin: string) => reached("/api", as("dev", undefined, { origin }), undefined, "POST");
  assert.deepEqual([await post("http://web.example.com"), await post("http://next.example.com")], ["api:8089", 403]);
});

test("no spelling of a path reaches a Pod that its visitor may not enter (seed 1)", async () => {
  const random = seeded(1);
  const pieces =
    "api hooks v2 gone API Hooks %61pi %68ooks x . .. %2e %2E%2e ..; %252e%252e %00 %20 %ff {env.HOME}".split(" ");
  const marks = ["/", "/", "/", "/", "//", "%2f", "%2F", "\\", "%5c", ";", "?", ""];
  const mayEnter = new Map<object, unknown[]>([
    [{}, ["api:8081"]],
    [STRANGER, ["api:8081"]],
    [QA, ["api:8081", "api:8089", "next:8089"]],
    [DEV, ["api:8081", "api:8089", "web:8089"]],
  ]);
  const ends = new Set();
  for (const _ of range(400)) {
    const start = random.pick(["/", "/hooks/", "/api/", "/api/v2/"]);
    const path =
      start +
      range(random.below(5))
        .map(() => random.pick(pieces) + random.pick(marks))
        .join("");
    for (const [visitor, allowed] of mayEnter) {
      const end = await reached(path, visitor);
      assert([...allowed, 400, 401, 403, 404].includes(end), `${path} reached ${end}`);
      ends.add(end);
    }
  }
  for (const end of [...mayEnter.values()].flat()) assert(ends.has(end));
});

test("each path has an id of its own, whose row serves the custom hosts too", async () => {
  const { json } = await router.caddy.rows.admin("GET", "/id/k8s-default-web:~api~v2");
  assert.equal(json.input, "web.example.com/api/v2");
});

test("a target that is missing, stopped, refused, opted out or not agreed never falls through", async () => {
  const socket = await openSocket("web", DEV.headers);
  assert.equal(await reached("/gone/x"), 404);
  await deploy("other/missing", { annotations: { owner: "dev", "paths-from": "web" } });
  assert.equal(await reached("/gone"), 404);
  for (const [annotations, status] of [
    [{ "paths-from": "webs" }, 404],
    [{ enabled: "false" }, 404],
    [{ "default.port": "none" }, 404],
    [{ owner: null }, 503],
  ] as const) {
    await annotate("next", {
      owner: "dev",
      "paths-from": "web",
      enabled: null,
      "default.port": null,
      ...annotations,
    });
    assert.equal(await reached("/api/v2"), status);
  }
  await scale("next", 0);
  assert.deepEqual([await reached("/api/v2"), await socket.say("ls")], [404, "ls"]);
});

test("paths outlast their host's Pod, and a namesake that has lost the host gets none, even while stopped", async () => {
  await annotate("web", { paths: "/api=api" });
  await deploy("other/web", { replicas: 0, annotations: { paths: "/login=missing" } });
  assert.equal(await reached("/login"), "web:8089");
  await scale("web", 0);
  assert.deepEqual([await reached("/"), await reached("/api")], [404, "api:8089"]);
  await remove("Deployment", "other/web");
  await remove("Deployment", "web");
  assert.equal(await reached("/api"), 404);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { call } from "../sandbox/http.ts";
import { INLINE } from "../sandbox/sandbox.ts";
import { range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";
import { needsActivityRecords, sleepChecks, whileRequesting } from "../support/sleep.ts";

const PATHS = " /api/ = API, api/v2/*=next,\n/hooks=api : hooks, /gone=missing";
const [DEV, QA, STRANGER] = [as("dev"), as("qa"), as("eve")];

const { sandbox, visit, hasStatus, warnings, openSocket } = useSandbox(async (sandbox) => {
  const flags = ["--policy-namespace", "platform", "--sleep", "--allowed-domains", "default=example.org"];
  await sandbox.install({ namespaces: ["default", "platform", "other"], flags });
  await requireOwners(sandbox, { signInURL: undefined, ownership: { allowPublic: true } });
  await sandbox.deploy("api", {
    ports: { main: 8089, hooks: 8081 },
    annotations: { owner: "dev", ports: "8081", share: "qa, 8081=public", "paths-from": "other, Web" },
  });
  await sandbox.deploy("next", { annotations: { owner: "qa", "paths-from": "web" } });
  await sandbox.deploy("web", {
    annotations: { owner: "dev", paths: PATHS, hosts: "shop.example.org", ports: "8089" },
  });
  for (const name of ["api", "next"]) await hasStatus(name, { url: `${name}.example.com` });
  await hasStatus("web", { url: "web.example.com", reason: "PathTargetNotFound" });
});
const { fallsAsleep, putToSleep, replicasOf } = sleepChecks(sandbox);

/** The Deployment and the port that answered, or else the status. The path is sent as it is. */
async function reached(path: string, visitor: { headers?: object } = DEV, host = "web.example.com", method = "GET") {
  const send = () => call(sandbox.caddy.url, { path, method, headers: { host, ...visitor.headers } });
  const { status, headers } = await (INLINE ? until(send) : send());
  return status === 200 ? `${String(headers["x-deployment"]).replace("default/", "")}:${headers["x-port"]}` : status;
}
/** A ping is answered once Caddy holds what Kubernetes says. */
const after = (change: Promise<unknown>) => change.then(() => sandbox.relay.ping());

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
  const seen = [];
  sandbox.kubelet.on("request", ({ url, deployment }) => deployment === "default/api" && seen.push(url));
  const path = "/x/..//%61pi/a%2Fb;c?d=%2F";
  await reached(path);
  assert.deepEqual(seen, [path]);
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

test("each path has an id of its own, and status follows one", async () => {
  for (const [id, input] of [
    ["k8s-default-web:~api~v2", "web.example.com/api/v2"],
    ["k8s-default-web:shop.example.org~hooks", "shop.example.org/hooks"],
  ]) {
    assert.equal((await sandbox.caddy.rows.admin("GET", `/id/${id}`)).json.input, input);
  }
  await sandbox.quiet();
  assert.equal((await sandbox.cli("sync", "--dry-run")).stdout, "Nothing to change.\n");
  const followed = await sandbox.cli("status", "web.example.com/api/v2/orders");
  assert.equal(followed.code, 0);
  assert.match(
    followed.stdout,
    /selected +ok +default\/next has the host web.example.com\/api\/v2\n.*It admits qa \(owner\)/s,
  );
  const broken = await sandbox.cli("status", "https://web.example.com/gone");
  assert.equal(broken.code, 1);
  assert.match(broken.stdout, /selected +fail +PathTargetNotFound: \/gone leads to Deployment missing/);
  assert.match((await sandbox.cli("status")).stdout, /web.example.com\/hooks -> api +127\S+:8081 +Routed +InSync/);
});

test("a target that is missing, stopped, refused, opted out or not agreed never falls through, and no proxy reloads", async () => {
  const { loads } = sandbox.caddy;
  const socket = await openSocket("web", DEV.headers);
  assert.equal(await reached("/gone/x"), 404);
  await after(sandbox.deploy("other/missing", { annotations: { owner: "dev", "paths-from": "web" } }));
  assert.equal(await reached("/gone"), 404);
  for (const [annotations, status, reason] of [
    [{ "paths-from": "webs" }, 404, /next, whose gitspace.caddy.paths-from does not name web/],
    [{ enabled: "false" }, 404, /next, which can have no route/],
    [{ "default.port": "none" }, 404],
    [{ owner: null }, 503],
  ] as const) {
    await after(
      sandbox.annotate("next", {
        owner: "dev",
        "paths-from": "web",
        enabled: null,
        "default.port": null,
        ...annotations,
      }),
    );
    assert.equal(await reached("/api/v2"), status);
    if (reason) assert.match((await sandbox.cli("status", "web")).stdout, reason);
  }
  await after(sandbox.scale("next", 0));
  assert.deepEqual([await reached("/api/v2"), await socket.say("ls")], [404, "ls"]);
  if (!INLINE) assert.equal(sandbox.caddy.loads, loads);
});

test("a mistake gets a reason and an Event, and the main host and the other paths go on working", async () => {
  const many = range(20).map((index) => `/p${index}=api`);
  for (const [entries, reason, message] of [
    ["/a/../b=api", "InvalidPath", /"\/a\/..\/b=api" .* needs a prefix such as/],
    ["/x=api:9999", "InvalidPort", /does not list port 9999/],
    ["/{env.HOME}=api, /=api", "InvalidPath", /"\/\{env.HOME\}=api" .* needs a prefix/],
    ["/x=nobody", "PathTargetNotFound", /nobody, which does not exist/],
    ["/api=next", "InvalidPath", /repeats a prefix/],
    ["/y=\n/z=api", "InvalidPath", /"\/y=" .* does not end in =NAME/],
    ["/x=next:", "InvalidPath", /does not end in =NAME/],
    [many.join(), "InvalidPath", /"\/p19=api" .* past the limit of 20/],
  ] as const) {
    await sandbox.annotate("web", { paths: "/api=api" });
    await hasStatus("web", { url: "web.example.com" });
    await sandbox.annotate("web", { paths: `/api=api, ${entries}` });
    await hasStatus("web", { url: "web.example.com", reason });
    await until(async () => (await warnings("web")).some((event) => message.test(event.message)));
    assert.deepEqual([await reached("/"), await reached("/api")], ["web:8089", "api:8089"]);
  }
});

test("paths outlast their host's Pod, and a namesake that has lost the host gets none, even while stopped", async () => {
  await sandbox.annotate("web", { paths: "/api=api" });
  await sandbox.deploy("other/web", { replicas: 0, annotations: { paths: "/login=missing" } });
  await hasStatus("other/web", { reason: "HostConflict" });
  assert.equal(await reached("/login"), "web:8089");
  await after(sandbox.scale("web", 0));
  assert.deepEqual([await reached("/"), await reached("/api")], [404, "api:8089"]);
  await after(sandbox.remove("other/web").then(() => sandbox.remove("web")));
  assert.equal(await reached("/api"), 404);
});

test("a request is activity for its target, and wakes it", needsActivityRecords, async () => {
  await sandbox.deploy("front", { annotations: { owner: "dev", paths: "/api=back" } });
  await sandbox.deploy("back", { annotations: { owner: "dev", "paths-from": "front" } });
  await hasStatus("back", { url: "back.example.com" });
  await applyPolicy(sandbox, "default", "sleep", {
    targetRefs: [{ name: "front" }, { name: "back" }],
    sleep: { after: "5s" },
  });
  const { name } = await sandbox.pod("back");
  await whileRequesting(() => visit("front", { path: "/api", ...DEV }), putToSleep("front"));
  assert.equal((await sandbox.pod("back")).name, name);
  await putToSleep("back");
  await fallsAsleep("back");
  assert.deepEqual(
    [await reached("/api", DEV, "front.example.com", "POST"), await replicasOf("front")],
    ["back:8089", 0],
  );
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { isOldCaddy } from "../sandbox/programs.ts";
import { range, until } from "../sandbox/waiting.ts";
import { about, direct, ping, viaBroker } from "../support/events.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";

const SERVER = "/config/apps/http/servers/srv0";

const sites = (port: number) => `
http://status.example.com:${port} {
  respond "the operator's status page"
}
:${port} {
  handle /nested* {
    @deep host Nested.example.com
    respond @deep "nested"
  }
  respond "the operator's catch-all" 404
}`;

const { sandbox, visit, serves, answers, routed, hasStatus, warnings, unheard } = useSandbox(async (sandbox) => {
  await sandbox.boot();
  sandbox.front = await sandbox.ownCaddy(sites);
  await sandbox.install({ flags: ["--no-stock-caddy", "--caddy-admin-url", `${sandbox.front.adminUrl}/`] });
});

/** Restarts the function against this Admin API, and resolves to what a resync says. */
async function switchTo(caddy, adminUrl = caddy.adminUrl) {
  await sandbox.quiet();
  sandbox.front = caddy;
  sandbox.activator.env.CADDY_ADMIN_URL = adminUrl;
  await sandbox.activator.scaleToZero();
  return JSON.parse((await sandbox.activator.send(direct(ping()))).text);
}

test("our route goes first even when empty, and the operator's host and catch-all stay intact", async () => {
  await until(async () => (await sandbox.caddy.admin("GET", `${SERVER}/routes/0`)).json["@id"] === "caddy-router");
  const theirs = async () => (await sandbox.caddy.admin("GET", `${SERVER}/routes`)).json.slice(1);
  const before = await theirs();
  await routed("vscode");
  for (const name of ["status", "nested"]) {
    await sandbox.deploy(name);
    await hasStatus(name, { reason: "HostReserved" });
  }
  assert.equal((await visit("status")).text, "the operator's status page");
  assert.equal((await visit("nested", { path: "/nested" })).text, "nested");
  assert.equal((await visit("unknown")).text, "the operator's catch-all");
  assert.deepEqual(await theirs(), before);
});

test("a host that the operator adds later is given up, and our route moves back to the front", async () => {
  await routed("later");
  await sandbox.quiet();
  const route = { match: [{ host: ["later.example.com"] }], handle: [{ handler: "static_response", body: "taken" }] };
  await sandbox.caddy.admin("PUT", `${SERVER}/routes/0`, route);
  await sandbox.activator.send(viaBroker(about("vscode")));
  await hasStatus("later", { reason: "HostReserved" });
  assert.equal((await visit("later")).text, "taken");
  assert.deepEqual((await sandbox.caddy.admin("GET", `${SERVER}/routes/1`)).json, route);
});

test("when Caddy rejects a write because of one Deployment, the rest still land", {
  skip: isOldCaddy() && "Before 2.11, Caddy takes a duplicate @id",
}, async () => {
  const names = range(7).map((index) => `batch-${index}`);
  await unheard(async () => {
    await sandbox.caddy.admin("POST", `${SERVER}/routes`, { "@id": "k8s-default-batch-4" });
    for (const name of names) await sandbox.deploy(name);
    for (const name of names) await sandbox.pod(name);
  });
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  for (const name of names.filter((name) => name !== "batch-4")) await serves(name);
  await hasStatus("batch-4", { reason: "CaddyRejected" });
  await until(async () => assert.match((await warnings("batch-4"))[0].message, /duplicate ID/));
  await sandbox.remove("batch-4");
});

test("a path whose row Caddy rejects answers 503 with a reason, and not from its host's Pod", {
  skip: isOldCaddy() && "Before 2.11, Caddy takes a duplicate @id",
}, async () => {
  await sandbox.caddy.admin("POST", `${SERVER}/routes`, { "@id": "k8s-default-batch-0:~api" });
  await sandbox.annotate("batch-1", { "paths-from": "batch-0" });
  await sandbox.annotate("batch-0", { paths: "/api=batch-1, /docs=batch-1" });
  await hasStatus("batch-0", { url: "batch-0.example.com", reason: "CaddyRejected" });
  assert.equal((await sandbox.request("batch-0.example.com", { path: "/api" })).status, 503);
  await serves("batch-0", "batch-1", { path: "/docs" });
  await until(async () =>
    assert.match((await warnings("batch-0"))[0].message, /batch-0.example.com\/api: .*duplicate ID/),
  );
});

test("a write of unknown outcome is fenced off, so that it cannot land late", async () => {
  const proxy = await faultProxy(sandbox, sandbox.caddy.adminUrl);
  await switchTo(sandbox.caddy, proxy.url);
  await unheard(async () => {
    await sandbox.deploy("late");
    const pod = await sandbox.pod("late");
    let held;
    proxy.fault = async (request) => {
      if (request.method !== "PATCH" || held) return undefined;
      held = request;
      await pod.setReady(false);
      return "reset";
    };
    assert.equal((await sandbox.activator.send(viaBroker(about("late")))).status, 204);
    assert.equal((await held.forward()).status, 412);
  });
  await answers("late", 404);
});

test("a write that meets another's is planned again, and counted as a conflict", async () => {
  const proxy = await faultProxy(sandbox, sandbox.caddy.adminUrl);
  await switchTo(sandbox.caddy, proxy.url);
  proxy.fault = async ({ method }) => {
    if (method !== "PATCH") return undefined;
    proxy.heal();
    await sandbox.caddy.admin("POST", `${SERVER}/routes`, { "@id": "meanwhile" });
  };
  await routed("raced");
  assert.equal((await sandbox.caddy.admin("GET", "/id/meanwhile")).status, 200);
  const { text } = await sandbox.activator.send({ method: "GET", path: "/metrics" });
  assert.match(text, /caddy_writes_total\{outcome="conflict"\} 1/);
});

test("no error or log line shows the token, even when a server echoes it", async () => {
  const proxy = await faultProxy(sandbox, sandbox.caddy.adminUrl);
  proxy.fault = ({ headers }) => ({ status: 401, text: `refused ${headers.authorization}` });
  const { errors } = await switchTo(sandbox.caddy, proxy.url);
  assert.equal(proxy.seen[0].headers.authorization, `Bearer ${sandbox.token}`);
  assert.match(errors[0], /refused Bearer \[token\].*CADDY_ADMIN_TOKEN/);
  assert(!sandbox.activator.logs.join().includes(sandbox.token));
});

test("a server with no routes at all is filled", async () => {
  const caddy = await sandbox.ownCaddy((port) => `:${port} {\n}`);
  assert.equal((await caddy.admin("GET", SERVER)).json.routes, undefined);
  await switchTo(caddy);
  await serves("vscode");
});

test("enforce_origin works, and a refused Host names the setting to change", async () => {
  assert.deepEqual((await switchTo(await sandbox.ownCaddy(sites, "{\nenforce_origin\n}"))).errors, []);
  await serves("vscode");
  const { errors } = await switchTo(await sandbox.ownCaddy(sites, "{\norigins caddy.internal:2019\n}"));
  assert.match(errors[0], /Add 127.0.0.1:\d+ to "origins" in Caddy's admin options, or change CADDY_ADMIN_URL/);
});

test("the named route is filled instead, behind the operator's basic auth", async () => {
  const caddy = await sandbox.ownCaddy(
    (port) => `
&(caddy-router) {
  respond 404
}
http://*.example.com:${port} {
  route {
    basic_auth {
      operator ${SECRET_HASH}
    }
    invoke caddy-router
    respond "not a workspace" 404
  }
}`,
  );
  const { routes } = (await caddy.admin("GET", SERVER)).json;
  await switchTo(caddy);
  assert.equal((await visit("vscode")).status, 401);
  await serves("vscode", "vscode", { headers: basic("operator") });
  assert.equal((await visit("unknown", { headers: basic("operator") })).text, "not a workspace");
  assert.deepEqual((await caddy.admin("GET", SERVER)).json.routes, routes);

  sandbox.activator.env.HOST_TEMPLATE = "{name}.{namespace}.{domain}";
  await switchTo(caddy);
  await hasStatus("vscode", { reason: "HostNotCovered" });

  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  assert.equal((await sandbox.cli("cleanup", "--caddy-admin-url", caddy.adminUrl)).code, 0);
  assert.equal((await visit("vscode", { headers: basic("operator") })).text, "not a workspace");
});

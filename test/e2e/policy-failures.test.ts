import assert from "node:assert/strict";
import { test } from "node:test";
import { policy, service } from "../sandbox/objects.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { about, direct, ping, viaBroker } from "../support/events.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";

const { sandbox, synced, visit, serves, answers, routed, hasStatus, unheard } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["default", "crowded"] }),
);

const BASIC = { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } };
const target = (name: string) => ({ targetRefs: [{ name }] });

const accepted = (name: string, reason: string, namespace = "default") =>
  until(async () => {
    const { metadata, status } = await sandbox.kube.get("RoutePolicy", namespace, name);
    const [condition] = status.conditions;
    assert.deepEqual(
      [condition.type, condition.reason, condition.observedGeneration],
      ["Accepted", reason, metadata.generation],
    );
    assert.equal(condition.status, reason === "Accepted" ? "True" : "False");
    return condition;
  });

test("the schema and its CEL rules reject mistakes when they are applied", async () => {
  const forward = { service: "login", port: 4180 };
  const user = { name: "dev", bcrypt: SECRET_HASH };
  const mistakes = [
    [{ auth: {} }, /exactly one of/],
    [{ auth: { none: {}, forward } }, /exactly one of/],
    [{ auth: { forward: { ...forward, service: "http://login" } } }, /forward.service/],
    [{ auth: { forward: { ...forward, port: 70000 } } }, /forward.port/],
    [{ auth: { forward: { ...forward, signInURL: "javascript:alert(1)" } } }, /signInURL/],
    [{ auth: { forward: { ...forward, path: "no-slash" } } }, /forward.path/],
    [{ auth: { basic: { users: [{ ...user, bcrypt: SECRET_HASH.replace("$04$", "$15$") }] } } }, /cost 14 or less/],
    [{ auth: { basic: { users: [{ ...user, bcrypt: "plain" }] } } }, /cost 14 or less/],
    [{ auth: { basic: { users: [user, user] } } }, /Duplicate/],
    [{ allowCIDRs: ["192.0.2.0/33"] }, /address or a CIDR/],
    [{ auth: { basic: { users: [{ ...user, name: "\\{" }] } } }, /users\[0\].name/],
    [{ auth: { forward: { ...forward, stripCookies: ["*a*"] } } }, /stripCookies/],
    [{ allowCIDRs: [] }, /allowCIDRs/],
    [{ requestHeaders: { remove: ["X-*"] } }, /requestHeaders.remove/],
    [{ requestHeaders: { set: { X_User: "a" } } }, /only letters, digits and hyphens/],
    [{ requestHeaders: { set: { Connection: "X-User" } } }, /must not be one of connection/],
    [{ responseHeaders: { set: { "X-A": "a\r\nX-B: b" } } }, /responseHeaders.set/],
    [{ maxRequestBody: "lots" }, /maxRequestBody/],
    [{ maxRequestBody: "0Mi" }, /must not be zero/],
    [{ targetRefs: [] }, /targetRefs/],
    [{ targetRefs: [{ kind: "Service", name: "a" }] }, /Unsupported value/],
  ] as const;
  for (const [spec, message] of mistakes) await assert.rejects(sandbox.kube.create(policy("wrong", spec)), message);
  const typo = JSON.stringify({ apiVersion: "gitspace.caddy/v1alpha1", ...policy("typo", { autth: {} }) });
  await assert.rejects(sandbox.kubectl(["apply", "-f", "-"], typo), /unknown field "spec.autth"/);
});

test("a policy whose Service cannot be used closes its targets, and only those, until it can", async () => {
  await routed("bystander");
  await routed("closed");
  await sandbox.kube.create(
    policy("login", { ...target("closed"), auth: { forward: { service: "login", port: 4180 } } }),
  );
  await accepted("login", "ServiceNotFound");
  assert.match((await answers("closed", 503)).text, /access policy/);
  await hasStatus("closed", { reason: "PolicyNotApplied" });
  await serves("bystander");
  assert.match(
    await sandbox.kubectl(["get", "routepolicies"]),
    /TARGET +ENFORCE +ACCEPTED +REASON.*\nlogin +closed +false +False +ServiceNotFound/,
  );

  const ports = [{ port: 4180, targetPort: 8089 }];
  for (const [spec, reason, message] of [
    [{ ports, clusterIP: "None" }, "ServiceRefused", /headless/],
    [{ ports, type: "ExternalName", externalName: "localhost" }, "ServiceRefused", /ExternalName/],
    [{ ports, selector: undefined }, "ServiceRefused", /no selector/],
    [{}, "InvalidPort", /no port 4180/],
  ] as const) {
    await sandbox.kube.create(service("login", spec));
    await until(async () => assert.match((await accepted("login", reason)).message, message));
    assert.equal((await visit("closed")).status, 503);
    await sandbox.kube.delete("Service", "default", "login");
  }

  await sandbox.kube.create(service("login", { ports }));
  await accepted("login", "Accepted");
  await answers("closed", 502);
  await sandbox.deploy("login", { annotations: { enabled: "false" }, podAnnotations: { "sandbox/app": "auth" } });
  await answers("closed", 401);
});

test("a policy that the schema lets through but that cannot be applied closes its targets", async () => {
  await routed("huge");
  await sandbox.kube.create(policy("huge", { ...target("huge"), maxRequestBody: "999999999999Ti" }));
  assert.match((await accepted("huge", "Invalid")).message, /spec.maxRequestBody: is too large/);
  await answers("huge", 503);
  const set = Object.fromEntries(range(5).map((index) => [`X-${index}`, "x".repeat(2_000)]));
  await sandbox.kube.patch("RoutePolicy", "default", "huge", {
    spec: { maxRequestBody: null, requestHeaders: { set } },
  });
  assert.match((await accepted("huge", "Invalid")).message, /over 8192 bytes/);
});

test("a port's policy follows the port through a Service, and closes the Deployment when the port is gone", async () => {
  await routed("sectioned", { ports: { ide: 8089 }, annotations: { "default.port": "ide" } });
  await sandbox.kube.create(
    policy("sectioned", { targetRefs: [{ name: "sectioned", sectionName: "8089" }], auth: BASIC }),
  );
  await synced();
  await answers("sectioned", 401);
  await sandbox.kube.create(service("sectioned", { ports: [{ port: 7000, targetPort: "ide" }] }));
  await sandbox.annotate("sectioned", { mode: "service" });
  await sandbox.quiet();
  await answers("sectioned", 401);
  await serves("sectioned", "sectioned", { headers: basic("dev") });
  await sandbox.kube.patch("RoutePolicy", "default", "sectioned", {
    spec: { targetRefs: [{ name: "sectioned", sectionName: "typo" }] },
  });
  await answers("sectioned", 503);
});

test("policies past the hundredth of a namespace are not applied, and close their targets", async () => {
  await routed("crowded/over");
  await unheard(() =>
    inParallel(range(100), 8, (index) => sandbox.kube.create(policy(`p-${index}`, target("none"), "crowded"))),
  );
  await sandbox.kube.create(policy("zz-extra", { ...target("over"), auth: BASIC }, "crowded"));
  await accepted("zz-extra", "TooManyPolicies", "crowded");
  await answers("over", 503, { headers: basic("dev") });
  await sandbox.kube.delete("RoutePolicy", "crowded", "p-0");
  await serves("over", "crowded/over", { headers: basic("dev") });
});

test("the starting page answers 503 behind auth while a Pod is wanted, and not when scaled to zero", async () => {
  await sandbox.kube.create(policy("slow", { ...target("slow"), startingPage: true, auth: BASIC }));
  await sandbox.deploy("slow", { held: true });
  await answers("slow", 401);
  const { status, headers, text } = await visit("slow", { headers: { ...basic("dev"), accept: "text/html" } });
  assert.deepEqual([status, headers["retry-after"], headers["cache-control"]], [503, "2", "no-store"]);
  assert.match(text, /body \{ margin: 0;.*Your workspace is starting/s);
  await hasStatus("slow", { reason: "NoReadyPod" });
  await sandbox.scale("slow", 0);
  await answers("slow", 404);
});

test("while policies cannot be read nothing new is published, auth stays, and stale addresses still go", async () => {
  const moved = await routed("moved");
  await routed("private");
  await sandbox.kube.create(policy("private", { ...target("private"), auth: BASIC }));
  await synced();
  await answers("private", 401);
  await sandbox.quiet();
  const kubernetes = await interceptKubernetes(sandbox);
  await unheard(async () => {
    await sandbox.deploy("unpublished");
    await sandbox.pod("unpublished");
    await moved.delete();
    await sandbox.pod("moved", moved);
    for (const status of [403, 500]) {
      kubernetes.fault = ({ path }) => (path.includes("/routepolicies") ? { status } : undefined);
      assert.equal((await sandbox.activator.send(viaBroker(ping()))).status, 503);
      for (const [host, expected] of Object.entries({ unpublished: 404, moved: 404, private: 401, bystander: 200 }))
        await answers(host, expected);
      await hasStatus("unpublished", { reason: "PolicyUnreadable" });
    }
    kubernetes.heal();
    assert.equal((await sandbox.activator.send(viaBroker(about("unpublished")))).status, 204);
    await serves("unpublished");
  });
});

test("without the CRD there are no policies", async () => {
  sandbox.relay.drop = () => true;
  await sandbox.kubectl(["delete", "crd", "routepolicies.gitspace.caddy"]);
  await until(async () => (await sandbox.activator.send(direct(ping()))).status === 200);
  await serves("private");
});

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { test } from "node:test";
import { call } from "../sandbox/http.ts";
import { ROOT } from "../sandbox/programs.ts";
import { range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { about, asFuncInvoke, direct, FIXTURES, fixture, needsFixtures, ping, viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { hostileText, hostileValue } from "../support/hostile.ts";

// The relay is off. A function that is awake acts on its watches, so it is stopped where an event must do the work.
const { sandbox, visit, logs } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces: ["default", "demo"] });
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  await sandbox.activator.scaleToZero();
  for (const key of ["web", "demo/demo-web"]) await sandbox.deploy(key);
  await sandbox.pod("web");
});

const STRUCTURED = "application/cloudevents+json";
const send = (options) => call(sandbox.activator.url, { method: "POST", ...options });

async function resultOf(options) {
  const { status, headers, text } = await send(options);
  assert.deepEqual(
    [status, headers["ce-type"], headers["ce-specversion"]],
    [200, "gitspace.caddy.result", "1.0"],
    text,
  );
  return JSON.parse(text);
}

const changesOf = async (options) => (await resultOf(options)).changes.map(({ action, host }) => `${action} ${host}`);

test("each sample event, sent as func invoke sends it, makes its route appear or go, and says so", async () => {
  const used = [];
  const sample = (name: string) => {
    used.push(`${name}.json`);
    return asFuncInvoke(readFileSync(join(ROOT, `eventing/samples/${name}.json`), "utf8"), STRUCTURED);
  };
  const expectAfter = async (name: string, action: string, status: number) => {
    assert((await changesOf(sample(name))).includes(`${action} vscode.example.com`), name);
    assert.equal((await until(() => visit("vscode"))).status, status);
    await sandbox.activator.scaleToZero();
  };
  await sandbox.kubectl(["apply", "-f", join(ROOT, "eventing/samples/vscode.yaml")]);
  const first = await sandbox.pod("vscode");
  await expectAfter("deployment-added", "create", 200);

  await sandbox.scale("vscode", 0);
  await expectAfter("pod-deleted", "delete", 404);
  await until(() => sandbox.kubelet.podsOf("default/vscode").length === 0);
  await sandbox.scale("vscode", 1);
  const second = await sandbox.pod("vscode", first);
  await expectAfter("pod-ready", "create", 200);

  await second.delete();
  await sandbox.pod("vscode", second);
  await expectAfter("ping", "update", 200);
  await sandbox.remove("vscode");
  await expectAfter("deployment-deleted", "delete", 404);
  assert.deepEqual(
    used.sort(),
    readdirSync(join(ROOT, "eventing/samples")).filter((file) => file.endsWith(".json")),
  );
});

/** Flips a Deployment's route, and expects the request to notice. */
async function notices(key: string, options, label = "") {
  const name = key.split("/").at(-1);
  await sandbox.activator.scaleToZero();
  const was = (await until(() => visit(name))).status;
  await sandbox.annotate(key, { enabled: String(was !== 200) });
  assert([200, 204].includes((await send(options)).status), label);
  assert.equal((await until(() => visit(name))).status, was === 200 ? 404 : 200, label);
}

test("every valid form of a CloudEvent is taken", async () => {
  const { headers, body } = direct(about("web"));
  const core = { specversion: "1.0", id: "1", source: "/", type: "dev.knative.apiserver.ref.add" };
  const structured = (fields, type = STRUCTURED) => ({
    headers: { "content-type": type },
    body: JSON.stringify({ ...core, ...fields }),
  });
  const data = JSON.parse(body);
  const bare = Object.fromEntries(Object.entries(core).map(([name, value]) => [`CE-${name}`, value]));
  const [pod] = await sandbox.kube.list("Pod", "default", "app=web");
  const forms = {
    "binary, the body alone": { headers: bare, body: `\uFEFF${body}` },
    "binary, extensions alone": { headers },
    "percent-encoded and quoted headers": {
      headers: { ...bare, "CE-type": '"dev%2Eknative.apiserver.ref.update"' },
      body,
    },
    "a +json media type": { headers: { ...bare, "content-type": "application/vnd.example+json" }, body },
    "structured, with parameters and capitals": structured({ data }, "Application/CloudEvents+JSON; charset=UTF-8"),
    data_base64: structured({ data_base64: btoa(body) }),
    "null attributes and a long extension name": structured({
      data,
      subject: null,
      time: null,
      averyveryverylongextensionname: 1,
    }),
    "a Pod in Resource mode": structured({
      type: "dev.knative.apiserver.resource.update",
      data: { kind: "Pod", ...pod },
    }),
    "a deleted Pod in Reference mode": direct(about("web-gone", "Pod")),
    "a bare func invoke": asFuncInvoke(),
    "func invoke with an envelope as data": asFuncInvoke(structured({ data }).body),
    "a ping": viaBroker(ping()),
    "a Service": viaBroker(about("any", "Service")),
  };
  for (const [label, form] of Object.entries(forms)) await notices("web", form, label);
});

test("the requests recorded from Knative and func are taken", needsFixtures, async () => {
  await sandbox.annotate("web", { enabled: "false" });
  await sandbox.remove("web");
  await sandbox.deploy("demo/web");
  await sandbox.pod("demo/web");
  await send(direct(ping()));
  const replay = ({ headers: { host: _, "content-length": __, ...headers }, body, rawBody }) => ({
    headers,
    body: rawBody ?? JSON.stringify(body),
  });
  for (const file of readdirSync(join(FIXTURES, "events")).filter((file) => /^(func|re).*json$/.test(file))) {
    await notices("demo/web", replay(JSON.parse(fixture(`events/${file}`))), file);
  }
  for (const line of fixture("events/lifecycle.resource.ndjson").trim().split("\n")) {
    assert.equal((await resultOf(replay(JSON.parse(line)))).summary, "Nothing to change.");
  }
  assert.equal((await send(replay(JSON.parse(fixture("events/via-broker.reference.pod.add.json"))))).status, 204);
});

test("an event's own data never becomes a route", async () => {
  const metadata = {
    namespace: "default",
    name: "ghost-abc-x",
    labels: { "pod-template-hash": "abc" },
    ownerReferences: [{ kind: "ReplicaSet", name: "ghost-abc" }],
  };
  const status = { phase: "Running", podIP: "127.0.0.1", conditions: [{ type: "Ready", status: "True" }] };
  assert.deepEqual(
    await changesOf({
      ...direct(about("ghost")),
      body: JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata, status }),
    }),
    [],
  );
  assert.equal((await visit("ghost")).status, 404);
});

test("through a Broker the answer is an empty 204; a direct call gets the changes and each reason", async () => {
  await sandbox.deploy("stopped", { replicas: 0 });
  const { status, text, headers } = await send(viaBroker(about("stopped")));
  assert.deepEqual([status, text, headers["ce-id"]], [204, "", undefined]);
  assert.deepEqual((await resultOf(direct(about("stopped")))).reasons, [
    { deployment: "default/stopped", reason: "ScaledToZero", message: "The workload is scaled to zero." },
  ]);
});

test("another type, kind or namespace is acknowledged, and a direct call is told why", async () => {
  const cases = [
    [{ attributes: { ...ping().attributes, type: "com.example.other" } }, /type "com.example.other"/],
    [about("web", "ConfigMap"), /kind "ConfigMap"/],
    [
      { ...about("web"), body: '{"apiVersion":"serving.knative.dev/v1","kind":"Service"}' },
      /kind "Service.serving.knative.dev"/,
    ],
    [about("kube-system/web"), /kube-system is not one of NAMESPACES/],
  ] as const;
  for (const [event, why] of cases) {
    assert.equal((await send(viaBroker(event))).status, 204);
    assert.match((await resultOf(direct(event))).summary, why);
  }
});

test("what is not a CloudEvent gets 400 with the cause", async () => {
  const { headers, body } = direct(about("web"));
  const { "ce-id": _, ...withoutId } = headers;
  const envelope = (text: string, type = STRUCTURED) => ({ headers: { "content-type": type }, body: text });
  const core = '"specversion":"1.0","id":"1","source":"/","type":"t"';
  const cases = [
    [{ body }, /neither ce-\* headers/],
    [{ headers: withoutId, body }, /attribute id is missing/],
    [{ headers: { ...headers, "ce-specversion": "2.0" } }, /specversion/],
    [{ headers: { ...headers, "ce-time": "yesterday" } }, /RFC 3339/],
    [envelope("{"), /not a JSON object/],
    [envelope('{"specversion":"1.0","id":1,"source":"/","type":"t"}'), /attribute id/],
    [envelope(`{${core},"data":{},"data_base64":""}`), /both data and data_base64/],
    [envelope("[]", "application/cloudevents-batch+json"), /only structured format/],
    [{ headers, body: '{"kind":"Pod","apiVersion":"v1","name":"../secrets"}' }, /no valid namespace and name/],
  ] as const;
  for (const [options, cause] of cases) {
    const { status, text } = await send(options);
    assert.equal(status, 400);
    assert.match(text, cause);
  }
});

test("a body over 4 MiB gets 413, with or without a length", async () => {
  const { headers, body } = viaBroker(about("stopped"));
  assert.equal((await send({ headers, body: body.padEnd(4 * 2 ** 20) })).status, 204);
  const declared = await sandbox.activator.send({ headers, body: body.padEnd(4 * 2 ** 20 + 1) });
  assert.deepEqual([declared.status, declared.text], [413, "The body is over the limit of 4 MiB\n"]);

  const chunked = request(sandbox.activator.instanceUrl, { method: "POST", headers }).on("error", () => {});
  Readable.from(range(5).map(() => Buffer.alloc(2 ** 20))).pipe(chunked);
  assert.equal((await once(chunked, "response"))[0].statusCode, 413);
  chunked.destroy();
});

test("generated bad requests never crash the function", async () => {
  const random = seeded(3);
  const { starts } = sandbox.activator;
  const [pod] = await sandbox.kube.list("Pod", "demo");
  const statuses = new Set();
  for (const _ of range(400)) {
    const data = structuredClone({ kind: "Pod", ...pod });
    const event = {
      specversion: "1.0",
      id: "1",
      source: "/",
      type: "dev.knative.apiserver.resource.add",
      time: null,
      traceparent: null,
      data,
    };
    const victim = random.pick([
      event,
      data,
      data.metadata,
      data.metadata.labels,
      data.metadata.ownerReferences[0],
      data.status,
    ]);
    victim[random.pick(Object.keys(victim))] = hostileValue(random);
    if (random.chance(0.1)) event.type = "dev.knative.sources.ping";
    const body = random.chance(0.05) ? hostileText(random) : JSON.stringify(event);
    statuses.add((await sandbox.activator.send({ headers: { "content-type": STRUCTURED }, body })).status);
  }
  assert.deepEqual([...statuses].sort(), [200, 400]);
  assert.equal(sandbox.activator.starts, starts);
});

test("a change is logged with the event's id and trace id, and counted", async () => {
  await sandbox.activator.scaleToZero();
  await sandbox.deploy("traced");
  await sandbox.pod("traced");
  const { headers, body } = viaBroker(about("traced"));
  const traceId = "4bf92f3577b34da6a3ce929d0e0e4736";
  await send({ headers: { ...headers, traceparent: `00-${traceId}-00f067aa0ba902b7-01` }, body });
  const line = await until(() => logs().find(({ id }) => id === "k8s-default-traced") ?? false);
  assert.deepEqual([line.msg, line.eventId, line.traceId], ["route created", headers["ce-id"], traceId]);

  for (const event of [ping(), about("web", "ConfigMap"), about("..")]) await send(viaBroker(event));
  const { text } = await call(`${sandbox.activator.url}/metrics`);
  for (const series of [
    'events_total{outcome="done"}',
    'events_total{outcome="ignored"}',
    'events_total{outcome="invalid"}',
    "reconcile_duration_seconds_count",
    'caddy_writes_total{outcome="applied"}',
    'routes{replica="caddy-router-proxy-[\\w-]+"}',
    'deployments{reason="Routed"}',
    'deployments{reason="ScaledToZero"}',
    "last_resync_timestamp_seconds",
  ]) {
    assert.match(text, new RegExp(`^caddy_router_${series.replace("{", "\\{")} [1-9]`, "m"));
  }
});

test("while Caddy is down events get 503, a direct call gets the cause, and health stays good", async () => {
  await sandbox.caddy.stop();
  const brokered = await send(viaBroker(about("traced")));
  assert.deepEqual([brokered.status, brokered.headers["ce-id"]], [503, undefined]);
  const { status, headers, text } = await send(direct(about("traced")));
  assert.deepEqual([status, headers["ce-type"]], [503, "gitspace.caddy.error"]);
  assert.match(JSON.parse(text).errors[0], /Caddy at http:\/\/127.* is unreachable: connect ECONNREFUSED/);
  for (const path of ["liveness", "readiness"])
    assert.equal((await call(`${sandbox.activator.url}/health/${path}`)).status, 200);
});

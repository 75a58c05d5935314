import assert from "node:assert/strict";
import { test } from "node:test";
import { service } from "../sandbox/objects.ts";
import { isOldCaddy } from "../sandbox/programs.ts";
import { range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { useSandbox } from "../support/expect.ts";
import { hostileText } from "../support/hostile.ts";

const flags = [
  "--host-label",
  "gitspace",
  "--label-selector",
  "tier notin (system)",
  "--allowed-domains",
  "team-a = Example.ORG.",
];
const { sandbox, visit, serves, answers, routed, refused, hasStatus, statusOf, warnings } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["default", "team-a"], flags }),
);

/** Kubernetes records age in whole seconds. */
async function oneSecondAfter(key: string) {
  const [namespace, name] = key.includes("/") ? key.split("/") : ["default", key];
  const { creationTimestamp } = (await sandbox.kube.get("Deployment", namespace, name)).metadata;
  await until(() => Date.now() >= Date.parse(creationTimestamp) + 1_000);
}

test("the older Deployment holds a contested host, even stopped, and the next takes over when it is deleted", async () => {
  await routed("team-a/shared");
  assert.equal((await statusOf("team-a/shared")).id, "k8s-team_a-shared");
  await oneSecondAfter("team-a/shared");
  await sandbox.deploy("shared");
  await hasStatus("shared", { reason: "HostConflict" });
  await serves("shared", "team-a/shared");
  assert.match(
    (await until(async () => (await warnings("shared"))[0] ?? false)).message,
    /belongs to Deployment team-a\/shared\./,
  );

  await sandbox.scale("team-a/shared", 0);
  await hasStatus("team-a/shared", { reason: "ScaledToZero" });
  await sandbox.quiet();
  await refused("shared", "HostConflict");

  await sandbox.activator.scaleToZero();
  await sandbox.remove("team-a/shared");
  await serves("shared", "default/shared");
  await hasStatus("shared", { url: "shared.example.com" });
});

test("an older Deployment cannot lie in wait by opting out, and then take a live host", async () => {
  await sandbox.deploy("default/ambush", { annotations: { enabled: "false" } });
  await sandbox.deploy("team-a/ambush");
  await refused("team-a/ambush", "HostConflict");
});

test("with HOST_LABEL, the successor is routed when the old Deployment goes after it is Ready", async () => {
  const labels = { gitspace: "My_Space" };
  await routed("space-v1", { labels });
  await sandbox.deploy("space-v2", { labels });
  await hasStatus("space-v2", { reason: "HostConflict" });
  await serves("my-space", "space-v1");
  await sandbox.remove("space-v1");
  await serves("my-space", "space-v2");
});

test("a Deployment that leaves LABEL_SELECTOR loses its route and our annotations", async () => {
  await routed("promoted");
  await sandbox.kube.patch("Deployment", "default", "promoted", { metadata: { labels: { tier: "system" } } });
  await answers("promoted", 404);
  await until(async () => assert.deepEqual(await statusOf("promoted"), {}));
});

test("further ports get hosts and ids of their own", async () => {
  await routed("ide", { ports: { main: 8089, web: 3000, docs: 4000 }, annotations: { ports: " 3000, Docs ,3000," } });
  assert.equal((await serves("ide-3000", "ide")).headers["x-port"], "3000");
  assert.equal((await serves("ide-docs", "ide")).headers["x-port"], "4000");
  assert.equal((await sandbox.caddy.rows.admin("GET", "/id/k8s-default-ide:3000")).json.input, "ide-3000.example.com");
});

test("a main host beats an older Deployment's further host, even while it is stopped", async () => {
  await sandbox.deploy("ide-3000", { replicas: 0 });
  await answers("ide-3000", 404);
  await hasStatus("ide", { url: "ide.example.com", reason: "HostConflict" });
  await sandbox.remove("ide-3000");
  await serves("ide-3000", "ide");
});

test("a port suffix that pushes a label past 63 characters is refused, and the main host works", async () => {
  const name = "w".repeat(60);
  await routed(name, { annotations: { ports: "3000" } });
  await hasStatus(name, { url: `${name}.example.com`, reason: "InvalidHost" });
  assert.equal((await visit(`${name}-3000`)).status, 404);
});

test("custom hosts work only under the namespace's ALLOWED_DOMAINS", async () => {
  await routed("team-a/shop", { annotations: { hosts: "https://Shop.Example.org/ , bücher.example.org." } });
  await serves("shop.example.org", "team-a/shop");
  await serves("xn--bcher-kva.example.org", "team-a/shop");
  for (const [key, host] of [
    ["thief", "thief.example.org"],
    ["team-a/squatter", "free.example.com"],
    ["team-a/suffix", "notexample.org"],
  ]) {
    await routed(key, { annotations: { hosts: host } });
    assert.equal((await statusOf(key)).reason, "HostNotAllowed");
    assert.equal((await visit(host)).status, 404);
  }
});

test("hosts of different depth stay apart, in any letter case", {
  skip: isOldCaddy() && "Before 2.11, a Host with capitals gets 404",
}, async () => {
  await routed("team-a/shallow", { annotations: { hosts: "team.example.org" } });
  await routed("team-a/deep", { annotations: { hosts: "ide.team.example.org" } });
  await serves("TEAM.example.org:80", "team-a/shallow");
  await serves("IDE.team.Example.org", "team-a/deep");
  assert.equal((await visit("other.team.example.org")).status, 404);
});

test("more than 20 hosts are refused, and the main host works", async () => {
  await routed("greedy", {
    annotations: {
      ports: range(20)
        .map((index) => 3000 + index)
        .join(),
    },
  });
  await hasStatus("greedy", { url: "greedy.example.com", reason: "TooManyHosts" });
  assert.equal((await visit("greedy-3000")).status, 404);
});

test("service mode keeps the URL at any replica count, while any Pod is Ready", async () => {
  await sandbox.deploy("api", { replicas: 2, annotations: { mode: "Service" } });
  await refused("api", "ServiceNotFound");
  const { spec } = await sandbox.kube.create(service("api", { ports: [{ port: 7000, targetPort: 8089 }] }));
  await serves("api");
  assert.equal(
    (await sandbox.caddy.rows.admin("GET", "/id/k8s-default-api")).json.outputs[0],
    `${spec.clusterIP}:7000`,
  );
  await sandbox.quiet();

  const { loads } = sandbox.caddy.rows;
  await sandbox.scale("api", 3);
  await until(() => sandbox.kubelet.podsOf("default/api").filter(({ ready }) => ready).length === 3);
  const [last, ...others] = sandbox.kubelet.podsOf("default/api");
  for (const pod of others) await sandbox.kubelet.setReady(pod, false);
  await sandbox.quiet();
  await serves("api");
  assert.equal(sandbox.caddy.rows.loads, loads);
  await sandbox.kubelet.setReady(last, false);
  await refused("api", "NoReadyPod");
});

for (const [name, spec, cause] of [
  ["headless", { clusterIP: "None" }, /is headless/],
  ["external", { type: "ExternalName", externalName: "localhost" }, /ExternalName/],
  ["selectorless", { selector: undefined }, /has no selector/],
  ["foreign", { selector: { app: "ide" } }, /does not select/],
] as const) {
  test(`service mode refuses a ${name} Service`, async () => {
    await sandbox.kube.create(service(`${name}-svc`, spec));
    await sandbox.deploy(name, { annotations: { mode: "service", service: `${name}-svc` } });
    await refused(name, "ServiceRefused");
    await until(async () => assert.match((await warnings(name))[0].message, cause));
  });
}

test("generated annotations crash nothing, and put no placeholder or wildcard into Caddy", async () => {
  const random = seeded(7);
  const { starts } = sandbox.activator;
  const keys = range(8).map((index) => `team-a/fuzz-${index}`);
  for (const key of keys) await sandbox.deploy(key);
  for (const _ of range(6)) {
    for (const key of keys) {
      const blank = { "default.port": null, enabled: null, mode: null, service: null };
      const noise = random.chance(0.4) ? { [random.pick(Object.keys(blank))]: hostileText(random) } : {};
      await sandbox.annotate(key, {
        ...blank,
        ...noise,
        ports: hostileText(random),
        hosts: `${hostileText(random)}.example.org`,
      });
    }
    assert.deepEqual(await sandbox.relay.ping(), [204]);
    const texts = [];
    JSON.stringify((await sandbox.caddy.rows.admin("GET", "/config/")).json, (key, value) => {
      if ((key === "host" && Array.isArray(value)) || value?.["@id"]?.startsWith("k8s-"))
        texts.push(...Object.values(value).flat());
      return value;
    });
    assert(texts.length > 0);
    for (const text of texts) assert.match(text, /^[a-z0-9._:-]+$/);
  }
  assert.equal(sandbox.activator.starts, starts);
  await serves("ide");
});

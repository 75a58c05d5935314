import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Ajv from "ajv";
import { parse, parseAllDocuments } from "yaml";
import { EVENT_DEADLINE_MS } from "../../functions/runtime/limits.ts";
import { temporaryFolder } from "../sandbox/processes.ts";
import { ROOT } from "../sandbox/programs.ts";
import { range } from "../sandbox/waiting.ts";
import { cli } from "../support/cli.ts";
import { fixture, needsFixtures } from "../support/events.ts";

const BASE = ["manifests", "--base-domain", "example.com", "--namespaces", "team-a,team-b"];
const func = parse(readFileSync(join(ROOT, "func.yaml"), "utf8"));

async function render(...flags: string[]) {
  const { stdout, stderr, code } = await cli([...BASE, ...flags]);
  assert.equal(code, 0, stderr);
  const objects = parseAllDocuments(stdout, { version: "1.1" }).map((document) => document.toJS());
  return (kind: string) => objects.filter((object) => object.kind === kind);
}

const defaults = await render();

for (const [flags, protocols] of [
  [[], "h1"],
  [["--tls", "internal"], "h1 h2"],
  [["--tls-secret", "wildcard", "--no-http2"], "h1"],
  [["--tls", "internal", "--no-host-table"], "h1"],
  [["--tls", "internal", "--stream-close-delay", "0"], "h1"],
  [["--http2", "--no-host-table"], "h1 h2 h2c"],
] as const) {
  test(`with the flags [${flags.join(" ")}], visitors get ${protocols}`, async () => {
    const { Caddyfile } = (await render(...flags))("ConfigMap").find(({ data }) => data.Caddyfile).data;
    assert.equal(/protocols (.*)/.exec(Caddyfile)[1], protocols);
  });
}

test("RBAC is by Role, with only get on the listed Namespaces cluster-wide, and never Secrets", async () => {
  assert.deepEqual(
    defaults("ClusterRole").flatMap(({ rules }) => rules),
    [{ apiGroups: [""], resources: ["namespaces"], verbs: ["get"], resourceNames: ["team-a", "team-b"] }],
  );
  assert.deepEqual(
    new Set(defaults("Role").map(({ metadata }) => metadata.namespace)),
    new Set(["team-a", "team-b", "caddy-system"]),
  );
  const everywhere = await render("--namespaces", "*");
  assert(everywhere("ClusterRole")[0].rules.some(({ resources }) => resources.includes("deployments")));
  for (const all of [defaults, everywhere])
    assert.doesNotMatch(JSON.stringify([...all("Role"), ...all("ClusterRole")]), /secrets|"\*"/);
});

test("sources send whole objects, skip Knative's own, and keep RoutePolicy apart", () => {
  const specs = defaults("ApiServerSource").map(({ spec }) => spec);
  assert.deepEqual(
    specs.map(({ resources }) => resources.map(({ kind }) => kind)),
    [["Deployment", "Pod", "Service"], ["RoutePolicy"], ["Pod", "Pod"]],
  );
  for (const spec of specs) {
    assert.deepEqual(Object.keys(spec), ["mode", "serviceAccountName", "namespaceSelector", "resources", "sink"]);
    assert.deepEqual(
      [spec.mode, spec.sink.ref],
      ["Resource", { apiVersion: "eventing.knative.dev/v1", kind: "Broker", name: "caddy-router" }],
    );
  }
  assert.deepEqual(specs[0].namespaceSelector.matchExpressions, [
    { key: "kubernetes.io/metadata.name", operator: "In", values: ["team-a", "team-b"] },
  ]);
  for (const { selector } of specs[0].resources) {
    assert.deepEqual(selector.matchExpressions, [{ key: "serving.knative.dev/service", operator: "DoesNotExist" }]);
  }
});

test("the Broker is asynchronous, and each Trigger filters, backs off, and outwaits the function", () => {
  assert.equal(defaults("Broker")[0].metadata.annotations["messaging.knative.dev/async-handler"], "true");
  const { schedule, sink } = defaults("PingSource")[0].spec;
  assert.deepEqual([schedule, sink.ref.kind, sink.ref.name], ["*/5 * * * *", "Service", func.name]);
  const triggers = defaults("Trigger");
  assert.deepEqual(
    triggers.map(({ spec }) => spec.filters[0].exact.namespace),
    ["team-a", "team-b", "caddy-system"],
  );
  assert.deepEqual(triggers[0].spec.filters[1], { prefix: { type: "dev.knative.apiserver." } });
  for (const { metadata, spec } of triggers) {
    assert.deepEqual(
      [metadata.namespace, spec.broker, spec.delivery.backoffPolicy],
      ["caddy-system", "caddy-router", "exponential"],
    );
    assert.deepEqual(spec.subscriber.ref, { apiVersion: "serving.knative.dev/v1", kind: "Service", name: func.name });
    assert(spec.delivery.retry > 0 && Number(/^PT(\d+)S$/.exec(spec.delivery.timeout)[1]) * 1000 > EVENT_DEADLINE_MS);
  }
});

test("long namespaces get distinct Trigger names that fit a label, and one named no stays text", async () => {
  const all = await render("--namespaces", `${"n".repeat(62)}a,${"n".repeat(62)}b,no`);
  const names = all("Trigger").map(({ metadata }) => metadata.name);
  assert(new Set(names).size === 4 && names.every(({ length }) => length <= 63));
  assert(all("Role").some(({ metadata }) => metadata.namespace === "no"));
});

test("the stock Caddy is non-root, and only the function may reach its admin port", async () => {
  const { spec } = defaults("Deployment")[0].spec.template;
  assert.deepEqual([spec.securityContext.runAsNonRoot, spec.automountServiceAccountToken], [true, false]);
  assert.deepEqual(defaults("NetworkPolicy")[0].spec.ingress, [
    { ports: [{ port: 8080 }] },
    {
      from: [{ podSelector: { matchLabels: { "serving.knative.dev/service": "caddy-router" } } }],
      ports: [{ port: 2020 }],
    },
  ]);
  assert.deepEqual(
    defaults("Service")[0].spec.ports.map(({ targetPort }) => targetPort),
    [8080],
  );
  assert(spec.containers[0].readinessProbe);
  assert.equal(
    (await render("--no-readiness-probe"))("Deployment")[0].spec.template.spec.containers[0].readinessProbe,
    undefined,
  );
  assert.deepEqual((await render("--no-stock-caddy", "--caddy-admin-url", "caddy.edge:2019"))("Deployment"), []);
});

test("no container of Caddy's Pod has a startupProbe, with which some kubelets never restart a crashed proxy", async () => {
  for (const all of [defaults, await render("--no-readiness-probe"), await render("--no-host-table")])
    assert.doesNotMatch(JSON.stringify(all("Deployment")), /startupProbe/);
});

test("rendering twice gives the same, with no Secret and no token", async () => {
  const [first, second] = await Promise.all([cli(BASE, { CADDY_ADMIN_TOKEN: "hunter2" }), cli(BASE)]);
  assert.equal(first.stdout, second.stdout);
  assert.deepEqual(defaults("Secret"), []);
});

test("with --image, the Serving Service equals what func.yaml gives", async () => {
  const services = (await render("--image", "registry.example/router:1"))("Service");
  const { metadata, spec } = services.find(({ apiVersion }) => apiVersion === "serving.knative.dev/v1");
  const {
    containers: [container],
    volumes,
    serviceAccountName,
  } = spec.template.spec;
  const { annotations } = spec.template.metadata;
  const { run, deploy } = func;
  assert.deepEqual(
    [metadata.name, container.image, serviceAccountName],
    [func.name, "registry.example/router:1", deploy.serviceAccountName],
  );
  const { "app.kubernetes.io/version": _, ...labels } = metadata.labels;
  assert.deepEqual(labels, Object.fromEntries(deploy.labels.map(({ key, value }) => [key, value])));
  assert.equal(metadata.labels["networking.knative.dev/visibility"], "cluster-local");
  assert.deepEqual([container.env, container.resources], [run.envs, deploy.options.resources]);
  assert.deepEqual(deploy.options.scale, { min: 0, max: 1 });
  assert.deepEqual(annotations, { "autoscaling.knative.dev/min-scale": "0", "autoscaling.knative.dev/max-scale": "1" });
  assert.deepEqual(
    { liveness: container.livenessProbe.httpGet.path, readiness: container.readinessProbe.httpGet.path },
    deploy.healthEndpoints,
  );
  const mounted = container.volumeMounts.map(({ name, mountPath: path }) => {
    const { configMap, secret } = volumes.find((volume) => volume.name === name);
    return configMap ? { configMap: configMap.name, path } : { secret: secret.secretName, path };
  });
  assert.deepEqual(mounted, run.volumes);
});

test("func.yaml passes func's schema", needsFixtures, () => {
  const schema = JSON.parse(fixture("schemas/func_yaml-schema.json"), (key, value) =>
    key === "$schema" ? undefined : value,
  );
  // The schema is draft 4, where exclusiveMinimum is a boolean.
  const validate = new Ajv({ strict: false, validateSchema: false, validateFormats: false })
    .removeKeyword("exclusiveMinimum")
    .compile(schema);
  assert(validate(func), JSON.stringify(validate.errors));
  assert(!validate({ ...func, deploy: { ...func.deploy, scale: {} } }));
});

test("a settings file gives the same as flags, however it is spelled or saved", async () => {
  const file = join(temporaryFolder(), "settings.yaml");
  const { stdout } = await cli([...BASE, "--tls", "internal"]);
  const text = "base-domain: example.com\r\nNamespaces:\r\n  - team-a\r\n  - team-b\r\nTLS:\u00a0Internal\r\n";
  for (const bytes of [Buffer.from(`\uFEFF${text}`), Buffer.from(`\uFEFF${text}`, "utf16le")]) {
    writeFileSync(file, bytes);
    assert.equal((await cli(["manifests", "-f", file])).stdout, stdout);
  }
  for (const [wrong, cause] of [
    ["BASE_DOMIAN: a.com", /BASE_DOMIAN is not a setting/],
    ["NAMESPACES: *", /quote a value/],
    ["SLEEP: true\nSLEEP: true", /line 2.*there twice/],
    ["A=b", /expected YAML/],
  ] as const) {
    writeFileSync(file, wrong);
    const { code, stderr } = await cli(["manifests", "-f", file]);
    assert.equal(code, 2);
    assert.match(stderr, cause);
  }
});

test("options that contradict each other are all reported, and nothing is printed", async () => {
  const { code, stdout, stderr } = await cli([
    ...BASE,
    "--tls",
    "secret",
    "--caddy-admin-url",
    "caddy:2019",
    "--default-port",
    "0",
  ]);
  assert.deepEqual([code, stdout], [2, ""]);
  assert.match(stderr, /CADDY_ADMIN_URL: is for your own Caddy.*TLS_SECRET: .*DEFAULT_PORT: /s);
});

test("FUNCTION_URL is filled in, and the sources' own Pods are watched with any Caddy", async () => {
  const own = await render("-n", "routing", "--no-stock-caddy", "--caddy-admin-url", "caddy.edge:2019");
  assert.equal(own("ConfigMap")[0].data.FUNCTION_URL, "http://caddy-router.routing.svc");
  assert.deepEqual(own("ApiServerSource").at(-1).spec.resources[0].selector.matchExpressions, [
    {
      key: "eventing.knative.dev/sourceName",
      operator: "In",
      values: ["caddy-router-workloads", "caddy-router-policies"],
    },
  ]);
  assert(own("Trigger").some(({ spec }) => spec.filters[0].exact.namespace === "routing"));
});

test("past 20 namespaces the function may read across the cluster, and still writes only where it is listed", async () => {
  const many = await render(
    "--namespaces",
    range(21)
      .map((index) => `n-${index}`)
      .join(),
  );
  const verbs = many("ClusterRole").flatMap(({ rules }) => rules.flatMap(({ verbs }) => verbs));
  assert.deepEqual(new Set(verbs), new Set(["get", "list", "watch"]));
  assert.equal(many("Trigger")[0].spec.filters[0].any.length, 22);
});

test("the Service takes annotations and a traffic policy, and Caddy its resources, from flags or a file", async () => {
  const file = join(temporaryFolder(), "settings.yaml");
  writeFileSync(file, "caddy-service-annotation:\n  - lb.example/subnets = a,b\n  - lb.example/type=nlb\n");
  const annotations = [
    "--caddy-service-annotation",
    "lb.example/subnets=a,b",
    "--caddy-service-annotation",
    "lb.example/type=nlb",
  ];
  for (const flags of [annotations, ["-f", file]]) {
    const [{ metadata, spec }] = (await render(...flags, "--external-traffic-policy", "cluster"))("Service");
    assert.deepEqual(
      [metadata.annotations, spec.externalTrafficPolicy],
      [{ "lb.example/subnets": "a,b", "lb.example/type": "nlb" }, "Cluster"],
    );
  }
  const sized = await render(
    "--caddy-cpu-request",
    "1",
    "--caddy-memory-request",
    "1Gi",
    "--caddy-memory-limit",
    "4Gi",
  );
  assert.deepEqual(sized("Deployment")[0].spec.template.spec.containers[0].resources, {
    requests: { cpu: "1", memory: "1Gi" },
    limits: { memory: "4Gi" },
  });
});

test("Caddy's image has a full name for CRI-O, its user can be left to OpenShift, and its replicas spread", async () => {
  const { spec } = (await render("--caddy-user", "None"))("Deployment")[0].spec.template;
  assert.match(spec.containers[0].image, /^docker\.io\/library\/caddy:/);
  assert.deepEqual(Object.keys(spec.securityContext), ["runAsNonRoot", "seccompProfile"]);
  assert.equal(spec.topologySpreadConstraints[0].topologyKey, "kubernetes.io/hostname");
  assert.deepEqual(defaults("PodDisruptionBudget"), []);
});

test("a wrong value gets a message that names its setting", async () => {
  const wrong = [
    ["--trusted-proxies", "10.0.0.0/33"],
    ["--caddy-service-annotation", "nlb"],
    ["--external-traffic-policy", "both"],
    ["--tls-secret", "a/b"],
    ["--caddy-memory-limit", "512"],
    ["--caddy-cpu-request", "fast"],
    ["--caddy-drain-seconds", "0"],
    ["--caddy-user", "root"],
    ["--access-log", "maybe"],
  ];
  const { code, stderr } = await cli([...BASE, ...wrong.flat()]);
  assert.equal(code, 2);
  for (const [flag, value] of wrong)
    assert(stderr.includes(`${flag.slice(2).toUpperCase().replaceAll("-", "_")}: "${value}" is not`), flag);
  const clash = await cli([...BASE, "--proxy-protocol", "--caddy-memory-request", "3Gi"]);
  assert.match(clash.stderr, /PROXY_PROTOCOL: needs TRUSTED_PROXIES.*CADDY_MEMORY_REQUEST: is over/s);
});

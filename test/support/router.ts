// The harness of the feature tests: Kubernetes objects go in, and a real Caddy answers, with no cluster.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { after, before } from "node:test";
import { stockCaddy } from "../../eventing/generator/caddy.ts";
import { parseInstallation } from "../../eventing/generator/options.ts";
import { AdminApi } from "../../functions/caddy/api.ts";
import { Caddy } from "../../functions/caddy/caddy.ts";
import { toPod } from "../../functions/kube/objects.ts";
import { keyOf } from "../../functions/model/objects.ts";
import { nextWrite } from "../../functions/routing/next-write.ts";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import type { Options } from "../sandbox/http.ts";
import { type Block, listen, reserveBlock } from "../sandbox/network.ts";
import { type DeploymentOptions, deployment, policy, prefixed, service, split } from "../sandbox/objects.ts";
import { temporaryFolder } from "../sandbox/processes.ts";
import { INLINE } from "../sandbox/sandbox.ts";
import { serveApp } from "../sandbox/stand-ins/app.ts";
import { caddyFor } from "../sandbox/stand-ins/caddy-container.ts";
import { hostOf, socketTo } from "./expect.ts";
import { adminPortOf } from "./host-table.ts";
import { SIGN_IN } from "./login.ts";
import { oldestFirst, planOf, SETTINGS } from "./planning.ts";

/** The auth stand-in, and the Service `login` in front of it. */
export const loginIn = (namespace: string, name = "login", options: DeploymentOptions = {}) => [
  deployment(name, { namespace, podAnnotations: { "sandbox/app": "auth" }, ...options }),
  service("login", { selector: { app: name }, ports: [{ name: "http", port: 4180, targetPort: 8089 }] }, namespace),
];

/** Makes every workspace private to its owner, by the policy `platform/owners`. */
export const requiringOwners = (forward = {}, spec = {}) => [
  ...loginIn("platform"),
  policy(
    "owners",
    { enforce: true, auth: { forward: { ...SIGN_IN, ownership: {}, ...forward } }, ...spec },
    "platform",
  ),
];

/** The stock Caddy's Pod as `manifests` renders it, with its ConfigMap and an admin token as volumes. */
async function stockCaddyFor(installation, block: Block) {
  const { namespace, settings } = installation;
  const rendered = (kind: string) => stockCaddy(installation).find((object) => object.kind === kind);
  const files = { ...rendered("ConfigMap").data, CADDY_ADMIN_TOKEN: settings.caddyAdminToken };
  const folder = temporaryFolder();
  for (const [name, text] of Object.entries<string>(files)) writeFileSync(join(folder, name), text);
  const pod = { ...rendered("Deployment").spec.template, metadata: { namespace } };
  return caddyFor(pod, `${block.prefix}.0.2`, await block.freePort(), () => folder, settings.functionUrl);
}

/** Returns a function that makes the writes which the function would, and resolves once Caddy has the given routes. */
function writerTo(pod: CaddyProcess, settings) {
  const caddy = new Caddy(new AdminApi(adminPortOf(pod), { token: settings.caddyAdminToken }), settings);
  const resyncDue = { at: Math.floor(Date.now() / 1000) + 3_600, unread: {} };
  const usual = { resyncDue, listedAt: Infinity, incomplete: false, writer: "", reload: false, sparePolicies: 32 };
  return async (routes) => {
    for (let writes = 0; ; writes++) {
      const observed = await caddy.observe("revision");
      const step = nextWrite(observed, { ...usual, routes });
      if (typeof step === "string") return;
      const result = await caddy.write(observed, step, randomUUID());
      assert(result.outcome !== "rejected" && writes < 10, JSON.stringify(result));
    }
  };
}

/** A JSON merge patch, as `kubectl patch --type merge` applies it. */
function merged(target, patch) {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}

/** Gives Deployments a Pod that runs the stand-in app, and Services a cluster IP that leads to such a Pod. */
function workloadsIn(block: Block, onRequest: (seen) => void) {
  const running = new Map();
  const freed = [];
  let issued = 0;
  const nextAddress = () => `${block.prefix}.1.${++issued}`;

  async function startPod({ metadata: { namespace, name }, spec: { template } }) {
    // As in a cluster, a Pod may get the address of one that has ended.
    const address = freed.pop() ?? nextAddress();
    const { annotations } = template.metadata;
    const ready = { type: "Ready", status: annotations["sandbox/ready"] === "false" ? "False" : "True" };
    const stuck = annotations["sandbox/status"];
    const status = stuck ? JSON.parse(stuck) : { phase: "Running", podIP: address, conditions: [ready] };
    const pod = { ...template, metadata: { ...template.metadata, namespace, name: `${name}-${randomUUID()}` }, status };
    const app = await serveApp(pod, address, onRequest);
    return { address, pod, stop: () => [app.stop(), freed.push(address)] };
  }

  async function startService({ metadata, spec }) {
    const address = nextAddress();
    const isSelected = ({ pod }) =>
      pod?.metadata.namespace === metadata.namespace &&
      Object.entries(spec.selector).every(([label, value]) => pod.metadata.labels[label] === value);
    const forward = ({ port, targetPort = port }) => {
      const server = createServer((client) => {
        const chosen = [...running.values()].find(isSelected);
        if (chosen) pipeline(client, connect(targetPort, chosen.address), client, () => {});
        else client.destroy();
      });
      return listen(server, address, port);
    };
    const servers =
      metadata.annotations?.["sandbox/proxy"] === "false" ? [] : await Promise.all(spec.ports.map(forward));
    return { address, stop: () => servers.map((server) => server.close()) };
  }

  /** Whatever runs for an object is replaced when this changes. */
  const identityOf = ({ kind, metadata, spec }) => JSON.stringify([kind, keyOf(metadata), spec.template ?? spec]);
  const starters = { Deployment: startPod, StatefulSet: startPod, Service: startService };

  return {
    of: (object) => running.get(identityOf(object)),
    async startFor(objects) {
      for (const object of objects) {
        if (object.kind in starters && object.spec.replicas !== 0 && !running.has(identityOf(object)))
          running.set(identityOf(object), await starters[object.kind](object));
      }
    },
    stopAllBut(objects) {
      const wanted = new Set(objects.filter(({ spec }) => spec.replicas !== 0).map(identityOf));
      for (const [identity, { stop }] of running) {
        if (wanted.has(identity)) continue;
        running.delete(identity);
        stop();
      }
    },
  };
}

/**
 * One stock Caddy for a test file or a `describe`, which starts with these objects. `given` are settings of
 * `caddy-router manifests`, beyond those of `planOf`. Each change resolves once Caddy has it, so a test asks only once.
 * `setUp` runs once the objects have their addresses, for a test that listens on one of those.
 * Objects are older in the order in which they were first applied. A bare host is under example.com.
 */
export function useRouter(initial: object[] = [], given: Record<string, string> = {}, setUp = async () => {}) {
  const objects = new Map();
  const extras = [];
  const seen = [];
  let block: Block;
  let caddy: CaddyProcess;
  let settings: Record<string, string>;
  let workloads: ReturnType<typeof workloadsIn>;
  let write: ReturnType<typeof writerTo>;
  let planned: ReturnType<typeof planOf>;

  before(async () => {
    block = await reserveBlock();
    // No function runs, so a held request waits in vain.
    const FUNCTION_URL = `http://127.0.0.1:${await block.freePort()}`;
    settings = { ...SETTINGS, FUNCTION_URL, ALLOW_LOOPBACK_UPSTREAMS: "true", HOST_TABLE: String(!INLINE), ...given };
    const installation = parseInstallation([settings]);
    caddy = await stockCaddyFor(installation, block);
    await Promise.all([caddy.start(), caddy.table?.start()]);
    workloads = workloadsIn(block, (request) => seen.push(request));
    write = writerTo(caddy, installation.settings);
    await apply(...initial);
    await setUp();
  });

  after(async () => {
    await Promise.all([caddy?.stop(), caddy?.table?.stop(), ...extras.map((extra) => extra.stop())]);
    workloads?.stopAllBut([]);
    block?.release();
  });

  async function sync() {
    const all = [...objects.values()];
    await workloads.startFor(all);
    planned = planOf(oldestFirst(all), {
      settings,
      held: planned?.routes as never,
      podsOf: (object) => (workloads.of(object) ? [toPod(workloads.of(object).pod)] : []),
      clusterIpOf: (object) => workloads.of(object).address,
    });
    await write(planned.routes);
    workloads.stopAllBut(all);
  }

  const idOf = (kind: string, key: string) => [kind, ...split(key)].join("/");
  const get = (kind: string, key: string) => objects.get(idOf(kind, key)) ?? assert.fail(`No ${kind} ${key}`);

  function apply(...changed) {
    for (const object of changed) objects.set(idOf(object.kind, keyOf(object.metadata)), object);
    return sync();
  }

  const patch = (kind: string, key: string, changes: object) => apply(merged(get(kind, key), changes));
  const visit = (host: string, options?: Options) => caddy.request(hostOf(host), options);

  async function answers(host: string, status: number, options?: Options) {
    const answer = await visit(host, options);
    assert.equal(answer.status, status, `${host} answered ${answer.status} ${answer.text}`);
    return answer;
  }

  return {
    get caddy() {
      return caddy;
    },
    /** The first two numbers of the 127.x addresses that this test may use. */
    get prefix() {
      return block.prefix;
    },
    get planned() {
      return planned;
    },
    /** Each request that has reached a Pod. */
    seen,

    apply,
    patch,
    deploy: (key: string, options: DeploymentOptions = {}) =>
      apply(deployment(split(key)[1], { namespace: split(key)[0], ...options })),
    annotate: (key: string, annotations: object) =>
      patch("Deployment", key, { metadata: { annotations: prefixed(annotations) } }),
    scale: (key: string, replicas: number) => patch("Deployment", key, { spec: { replicas } }),
    /** Replaces the Deployment's Pod with a Ready one at another address. */
    rollOut: (key: string) =>
      patch("Deployment", key, {
        spec: { template: { metadata: { annotations: { rollout: randomUUID(), "sandbox/ready": null } } } },
      }),
    remove(kind: string, key: string) {
      assert(objects.delete(idOf(kind, key)), `No ${kind} ${key}`);
      return sync();
    },
    /** Applies a policy, which the planner must accept. */
    async attach(name: string, spec: object, namespace = "default") {
      await apply(policy(name, spec, namespace));
      const { status, message } = planned.conditionOf(`${namespace}/${name}`, "Accepted");
      assert.equal(status, "True", message);
    },

    /** The address of a Deployment's Pod, or a Service's cluster IP. */
    addressOf: (kind: string, key: string): string => workloads.of(get(kind, key)).address,
    /** Has it stop with Caddy. */
    own<T extends { stop(): unknown }>(extra: T) {
      extras.push(extra);
      return extra;
    },

    visit,
    answers,
    statusAt: async (host: string, options?: Options) => (await visit(host, options)).status,
    /** The answer must come from this Deployment's Pod. */
    async serves(host: string, key = host, options?: Options) {
      const answer = await answers(host, 200, options);
      assert.equal(answer.headers["x-deployment"], split(key).join("/"));
      return answer;
    },
    /** The request as the Pod got it. */
    echo: async (host: string, options?: Options) =>
      JSON.parse((await answers(host, 200, { path: "/echo", ...options })).text),
    openSocket: (host: string, headers = {}) => socketTo(caddy, host, headers),
  };
}

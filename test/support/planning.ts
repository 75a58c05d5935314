// From Kubernetes objects to the routes that a Caddy should hold, with no cluster.

import { toPolicy, toService, toWorkload } from "../../functions/kube/objects.ts";
import { keyOf } from "../../functions/model/objects.ts";
import { fit, NO_OPERATOR_HOSTS } from "../../functions/plan/fit.ts";
import { plan } from "../../functions/plan/plan.ts";
import { refusalsOf } from "../../functions/plan/result.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import { locate, policy, service } from "../sandbox/objects.ts";

export const SETTINGS = {
  BASE_DOMAIN: "example.com",
  NAMESPACES: "*",
  POLICY_NAMESPACE: "platform",
  SLEEP: "true",
  FUNCTION_URL: "http://function",
  ROUTER_NAMESPACE: "caddy-system",
  CADDY_ADMIN_TOKEN: "token",
};

export const FORWARD = { service: "login", port: 8089, signInURL: "https://login.example.com/oauth2/start" };

/** The auth Service, and a policy in POLICY_NAMESPACE that checks owners with it. */
export const checkingOwners = (ownership = {}) => [
  service("login", {}, "platform"),
  policy("owners", { auth: { forward: { ...FORWARD, ownership } } }, "platform"),
];

/** Gives the objects ages, a second apart. Without that they are equally old, and their names break a tie. */
export const oldestFirst = (objects) =>
  objects.map((object, index) => ({
    ...object,
    metadata: { ...object.metadata, creationTimestamp: new Date(index * 1_000).toISOString() },
  }));

/**
 * Each Deployment gets one Ready Pod and each Service a cluster IP, unless `podsOf` and `clusterIpOf` say otherwise.
 * `held` are the routes that Caddy has before.
 */
export function planOf(
  objects,
  {
    now = Date.now(),
    held = new Map(),
    failures = [],
    settings = {},
    podsOf = undefined,
    clusterIpOf = (_raw) => "198.51.100.1",
  } = {},
) {
  const rules = parseSettings([{ ...SETTINGS, ...settings }]);
  const ofKind = (kind: string) => objects.filter((object) => object.kind === kind);
  const raws = [...ofKind("Deployment"), ...(rules.statefulsets ? ofKind("StatefulSet") : [])];
  const workloads = raws.map((raw) => toWorkload(raw, rules, raw.kind)).map((one) => ({ ...one, uid: keyOf(one) }));
  const pods = workloads.map(({ uid, template: { ports } }, index) => [
    uid,
    podsOf?.(raws[index]) ?? [{ name: uid, address: `192.0.2.${index + 1}`, ready: true, createdAt: 0, ports }],
  ]);
  const services = ofKind("Service").map((raw) =>
    toService({ ...raw, spec: { clusterIP: clusterIpOf(raw), ...raw.spec } }),
  );
  const state = {
    workloads,
    pods: new Map(pods as never),
    podAt: new Map(),
    services: new Map(services.map((one) => [keyOf(one), one])),
    policies: ofKind("RoutePolicy").map(toPolicy),
    namespaces: new Map(ofKind("Namespace").map(({ metadata }) => [metadata.name, metadata.labels])),
    mayScale: true,
    now,
    failures,
  };
  const planned = plan(state as never, rules, held);
  const { routes, results } = fit(planned, { routes: held, operatorHosts: NO_OPERATOR_HOSTS });
  const resultOf = (key: string) =>
    results.find(({ workload: { kind, namespace, name } }) => [kind, namespace, name].join() === locate(key).join());
  return {
    routes,
    results,
    planned,
    resultOf,
    /** `place` is the first label of a host, and perhaps a path. */
    routeAt: (place: string) =>
      [...routes.values()].find(({ host, path = "" }) => host.replace(".example.com", "") + path === place),
    refusalsOf: (key: string) => refusalsOf(resultOf(key)),
    /** A policy goes by its name, or by `namespace/name`. */
    conditionOf: (name: string, wanted: string) =>
      planned.policies
        .find(({ source }) => [source.name, keyOf(source)].includes(name))
        .conditions.find(({ type }) => type === wanted),
  };
}

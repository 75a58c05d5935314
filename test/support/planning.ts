// From Kubernetes objects to the routes that a Caddy should hold, with no cluster.
import { toDeployment, toPolicy, toService } from "../../functions/kube/objects.ts";
import { keyOf } from "../../functions/model/objects.ts";
import { fit, NO_OPERATOR_HOSTS } from "../../functions/plan/fit.ts";
import { plan } from "../../functions/plan/plan.ts";
import { refusalsOf } from "../../functions/plan/result.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import { policy, service, split } from "../sandbox/objects.ts";

const SETTINGS = {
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

/** Each Deployment gets one Ready Pod, and each Service a cluster IP. `held` are the routes that Caddy has before. */
export function planOf(objects, { held = new Map(), failures = [] } = {}) {
  const rules = parseSettings([SETTINGS]);
  const ofKind = (kind: string) => objects.filter((object) => object.kind === kind);
  const deployments = ofKind("Deployment").map((raw) => ({ ...toDeployment(raw, rules), uid: keyOf(raw.metadata) }));
  const pods = deployments.map(({ uid, template: { ports } }, index) => [
    uid,
    [{ name: uid, address: `192.0.2.${index + 1}`, ready: true, createdAt: 0, ports }],
  ]);
  const services = ofKind("Service").map((raw) => ({ ...toService(raw), address: "198.51.100.1" }));
  const state = {
    deployments,
    pods: new Map(pods as never),
    podAt: new Map(),
    services: new Map(services.map((one) => [keyOf(one), one])),
    policies: ofKind("RoutePolicy").map(toPolicy),
    mayScale: true,
    failures,
  };
  const planned = plan(state as never, rules);
  const { routes, results } = fit(planned, { routes: held, operatorHosts: NO_OPERATOR_HOSTS });
  const resultOf = (key: string) => results.find(({ deployment }) => keyOf(deployment) === split(key).join("/"));
  return {
    routes,
    resultOf,
    /** `place` is the first label of a host, and perhaps a path. */
    routeAt: (place: string) =>
      [...routes.values()].find(({ host, path = "" }) => host.replace(".example.com", "") + path === place),
    refusalsOf: (key: string) => refusalsOf(resultOf(key)),
    conditionOf: (name: string, wanted: string) =>
      planned.policies.find(({ source }) => source.name === name).conditions.find(({ type }) => type === wanted),
  };
}

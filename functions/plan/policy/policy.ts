import { joinAddress } from "../../model/addresses.ts";
import type { PortRef } from "../../model/names.ts";
import { type Key, keyOf, type Mark, olderFirst, type Rules, type Service, type Stored } from "../../model/objects.ts";
import { isRefusal } from "../../model/reasons.ts";
import type { Selector } from "../../model/selector.ts";
import { groupBy } from "../../runtime/collections.ts";
import { sha256 } from "../../runtime/hash.ts";
import { memoizer } from "../../runtime/memoize.ts";
import { servicePort, usableService } from "../services.ts";
import type { BasicAuth, ForwardSpec, PolicySpec, Setting } from "./fields.ts";
import { type Hours, parseHours } from "./hours.ts";

const MAX_POLICIES = 100;

/** Forward auth with its Service looked up. */
export interface ForwardAuth extends Omit<ForwardSpec, "service" | "port" | "stripCookies"> {
  upstream: string;
  /** The cookies of wider policies, which this auth service must not see. */
  stripCookies?: string[];
}

/** The settings in force for one route. */
export interface Policy extends Pick<PolicySpec, Exclude<Setting, "auth">> {
  auth?: { forward?: ForwardAuth; basic?: BasicAuth };
  stripCookies?: string[];
  /** On a login host: where visitors sign out. */
  signOutPaths?: string[];
  /** On a login host: where visitors go who have nowhere else to go. */
  homeUrl?: string;
}

export interface RoutePolicy extends Stored {
  generation: number;
  /** Absent if the policy names no workload. */
  targets: TargetRef[] | undefined;
  selector: Selector | undefined;
  namespaceSelector: Selector | undefined;
  /** The spec, or what is wrong with it. */
  spec: PolicySpec | string;
  /** The conditions that its status has now. */
  conditions: readonly PolicyCondition[];
  marks: readonly Mark[];
}

export interface TargetRef {
  namespace?: string;
  /** The workload's reference, which includes its kind. */
  name: string;
  port?: PortRef;
}

export interface PolicyCondition {
  type: string;
  status: string;
  reason: string;
  message: string;
  observedGeneration: number;
  lastTransitionTime?: string;
}

/** A RoutePolicy with its Service looked up: it has either settings or a problem. */
export interface JudgedPolicy {
  source: RoutePolicy;
  enforce: boolean;
  settings: Policy;
  /** Its auth has `ignoreOwner`. */
  ignoreOwner?: boolean;
  /** One of its `targetRefs` names a namespace, which only a policy in POLICY_NAMESPACE may do. */
  reachesOut?: boolean;
  authService?: { service: Service; targetPort: PortRef };
  problem?: { reason: string; message: string };
  /** Why its `sleep` is left out of its settings. */
  sleepObstacle?: string;
  hours?: Hours;
  /** What is wrong with its hours. The rest of it applies. */
  mistakes?: string[];
}

export const forwardAuthOf = ({ spec }: RoutePolicy): ForwardSpec | undefined =>
  typeof spec === "string" ? undefined : spec.auth?.forward;

export function authServiceKeyOf(policy: RoutePolicy): Key | undefined {
  const forward = forwardAuthOf(policy);
  return forward && keyOf({ namespace: policy.namespace, name: forward.service });
}

const memoizedDigest = memoizer<string>();

/** Changes with all that a workload's result can depend on, and not with the status that we write to these policies. */
export const digestOfPolicies = (policies: readonly JudgedPolicy[]): string =>
  memoizedDigest(policies, [], () => sha256(policies.map(digestOfPolicy).join()));

const digestOfPolicy = (policy: JudgedPolicy): string =>
  memoizedDigest(policy, [], () => {
    const { source, problem, sleepObstacle, authService } = policy;
    const service = authService && `${authService.service.uid} ${authService.service.resourceVersion}`;
    const { targets, selector, namespaceSelector, spec } = source;
    return sha256(
      JSON.stringify([keyOf(source), targets, selector, namespaceSelector, spec, problem, sleepObstacle, service]),
    );
  });

const memoized = memoizer<JudgedPolicy>();
const memoizedList = memoizer<JudgedPolicy[]>();

/** Validates each policy and looks up its Service. Returns them by namespace, oldest first. An unchanged list is the same object. */
export function judgePolicies(
  policies: readonly RoutePolicy[],
  services: ReadonlyMap<Key, Service>,
  rules: Rules,
  sleepObstacle: string | undefined,
): Map<string, JudgedPolicy[]> {
  const judgeAt = (source: RoutePolicy, index: number): JudgedPolicy => {
    const fits = index < MAX_POLICIES;
    const service = services.get(authServiceKeyOf(source) ?? "");
    return memoized(source, [rules, service, fits, sleepObstacle], () =>
      fits
        ? judgeSleep(judge(source, service, rules), sleepObstacle)
        : broken(source, "TooManyPolicies", `The namespace already has ${MAX_POLICIES} older policies.`),
    );
  };
  const byNamespace = groupBy(policies.toSorted(olderFirst), ({ namespace }) => [namespace]);
  return new Map(
    Array.from(byNamespace, ([namespace, sources]) => {
      const judged = sources.map(judgeAt);
      return [namespace, memoizedList(sources[0], judged, () => judged)];
    }),
  );
}

const broken = (source: RoutePolicy, reason: string, message: string): JudgedPolicy => ({
  source,
  enforce: false,
  settings: {},
  problem: { reason, message },
});

function judgeSleep(policy: JudgedPolicy, sleepObstacle: string | undefined): JudgedPolicy {
  const { sleep, ...settings } = policy.settings;
  if (!sleep) return policy;
  return { ...policy, ...parseHours(sleep), ...(sleepObstacle && { settings, sleepObstacle }) };
}

function judge(source: RoutePolicy, authService: Service | undefined, rules: Rules): JudgedPolicy {
  if (typeof source.spec === "string") return broken(source, "Invalid", source.spec);
  if (source.namespace !== rules.policyNamespace && source.targets?.some(({ namespace }) => namespace)) {
    const message = "spec.targetRefs: only a policy in POLICY_NAMESPACE may name a namespace.";
    return { ...broken(source, "Invalid", message), reachesOut: true };
  }
  const reserved =
    (source.namespaceSelector && "namespaceSelector") || (forwardAuthOf(source)?.ownership?.home && "ownership.home");
  if (source.namespace !== rules.policyNamespace && reserved)
    return broken(source, "Invalid", `Only a policy in POLICY_NAMESPACE may have ${reserved}.`);
  const { enforce, auth, ...settings } = source.spec;
  const accepted = { source, enforce, ignoreOwner: auth?.ignoreOwner };
  if (!auth?.forward) return { ...accepted, settings: { ...settings, auth: auth && { basic: auth.basic } } };

  const { service: name, port: ref, stripCookies: _, ...forward } = auth.forward;
  const service = usableService(keyOf({ namespace: source.namespace, name }), authService, rules);
  if (isRefusal(service)) return broken(source, service.reason, service.message);
  const port = servicePort(service, ref);
  if (!port) return broken(source, "InvalidPort", `Service ${keyOf(service)} has no port ${ref}.`);
  const upstream = joinAddress(service.address, port.port);
  return {
    ...accepted,
    settings: { ...settings, auth: { forward: { ...forward, upstream } } },
    authService: { service, targetPort: port.target },
  };
}

import { joinAddress } from "./addresses.ts";
import { annotation, READ } from "./annotations.ts";
import { type Backend, backendOf, containerPort, type Workload } from "./backend.ts";
import { type Claim, claimsOf, optOut } from "./claims.ts";
import { keyOf, type Pod, type Rules } from "./model.ts";
import type { PortRef } from "./names.ts";
import { type Access, accessTo, type Sharing, sharingOf } from "./policy/access.ts";
import type { Target } from "./policy/login.ts";
import { type EffectivePolicy, mergePolicies, type PoliciesInReach } from "./policy/merge.ts";
import { type Protocol, protocolsOf } from "./protocol.ts";
import { isRefusal, quote, type Refusal, refuse } from "./reasons.ts";
import type { HostResult, Result } from "./result.ts";
import type { Route, RouteConfig } from "./route.ts";
import { keepAwakeOf, wakeTokenOf } from "./sleep.ts";
import { unknownAnnotationRefusal } from "./unknown-annotations.ts";
import { WAITING_REASONS, type WaitingReason, waitingReasonOf } from "./waiting-reasons.ts";

const NO_READY_POD = refuse("NoReadyPod", "The Deployment has no Ready Pod.");
const OWNER_NOT_CHECKED = refuse("OwnerNotChecked", `The Deployment has ${READ.owner}, but no RoutePolicy checks it.`);
const SLEEPING = refuse("Sleeping", "The Deployment was idle, and sleeps until its next request.");
const POLICY_UNREADABLE = refuse("PolicyUnreadable", "RoutePolicies cannot be read, so nothing new is published.");

export interface CandidateInputs extends Workload {
  /** Absent when they cannot be read. */
  policies: PoliciesInReach | undefined;
  loginHosts: readonly string[];
}

/** What a Deployment would get if nobody else claimed its hosts. */
export function candidateFor(inputs: CandidateInputs, rules: Rules): Result {
  const { deployment, policies, loginHosts } = inputs;
  const { claims, refusals: unclaimed } = claimsOf(deployment, rules, loginHosts);
  const refusals = [
    ...unclaimed,
    ...(deployment.infrastructure ? [] : deployment.unknownAnnotations.map(unknownAnnotationRefusal)),
  ];
  if (claims.length === 0) return { deployment, hosts: [], refusals };
  const refuseAll = (refusal: Refusal): Result => ({
    deployment,
    hosts: claims.map((claim) => ({ claim, refusal })),
    refusals,
  });
  const backend = optOut(deployment) ?? backendOf(inputs, rules);
  if (isRefusal(backend)) return refuseAll(backend);
  const protocols = protocolsOf(deployment, backend);
  if (isRefusal(protocols)) return refuseAll(protocols);
  const shared = {
    backend,
    protocols,
    policies,
    waitingReason: backend.address ? undefined : waitingReasonOf(deployment, inputs.pods),
    sharing: sharingOf(deployment, claims, backend),
  };
  const hosts = claims.map((claim) => withWakeToken(hostCandidate(claim, shared), rules));
  const keepAwake = keepAwakeOf(deployment);
  return {
    deployment,
    hosts,
    refusals: isRefusal(keepAwake) ? [...refusals, keepAwake] : refusals,
    running: runningAt(backend, inputs.pods),
  };
}

function runningAt({ address }: Backend, pods: readonly Pod[]): Result["running"] {
  if (address === undefined) return undefined;
  const addresses = pods.map((pod) => pod.address);
  const readyAt = Math.max(...pods.map((pod) => pod.readyAt));
  return { readyAt, addresses, via: addresses.includes(address) ? undefined : address };
}

function withWakeToken(host: HostResult, rules: Rules): HostResult {
  const { claim, route } = host;
  if (!route?.config.sleep) return host;
  return { ...host, route: { ...route, wakeToken: wakeTokenOf(route, claim.deployment, rules) } };
}

function whyNoPod({ deployment }: Claim, waitingReason: WaitingReason | undefined): Refusal {
  if (deployment.sleep === "asleep") return SLEEPING;
  return waitingReason
    ? refuse("NoReadyPod", `The Pod cannot start: ${WAITING_REASONS[waitingReason]} (${waitingReason}).`)
    : NO_READY_POD;
}

/** What all the hosts of a Deployment have in common. */
interface Shared {
  backend: Backend;
  protocols: ReadonlyMap<PortRef, Protocol | undefined>;
  sharing: Sharing | Refusal;
  waitingReason: WaitingReason | undefined;
  policies: PoliciesInReach | undefined;
}

function hostCandidate(claim: Claim, { backend, protocols, sharing, policies, waitingReason }: Shared): HostResult {
  const ref = claim.port ?? backend.mainPort;
  const port = backend.resolve(ref);
  if (port === undefined) {
    const refusal = refuse("InvalidPort", `No port ${quote(String(ref))} is declared by the Pod or its Service.`);
    return { claim, refusal };
  }
  const address = claim.deployment.sleep === "asleep" ? undefined : backend.address;
  const upstream = address === undefined ? "" : joinAddress(address, port.dial);
  if (!policies) {
    const access = isRefusal(sharing)
      ? undefined
      : (allowPublic: boolean) => accessTo(port.reaches, sharing, allowPublic).access;
    return {
      claim,
      withheld: { upstream, access },
      refusal: upstream ? POLICY_UNREADABLE : whyNoPod(claim, waitingReason),
    };
  }

  const effective = mergePolicies(targetOf(claim, backend, port.reaches), policies);
  if (isRefusal(effective)) return blocked(claim, effective);
  const destination = { upstream, protocol: protocols.get(port.reaches), waitingReason };
  const ownership = effective.policy.auth?.forward?.ownership;
  if (!ownership) {
    const isMisleading = claim.main && annotation(claim.deployment, "owner") !== undefined;
    return { ...routed(claim, destination, effective), problems: isMisleading ? [OWNER_NOT_CHECKED] : [] };
  }
  if (isRefusal(sharing)) return { ...blocked(claim, sharing), effective };
  const { access, problems } = accessTo(port.reaches, sharing, ownership.allowPublic);
  return { ...routed(claim, destination, effective, access), problems };
}

interface Destination {
  upstream: string;
  protocol: Protocol | undefined;
  waitingReason: WaitingReason | undefined;
}

function routed(
  claim: Claim,
  { upstream, protocol, waitingReason }: Destination,
  effective: EffectivePolicy,
  access?: Access,
): HostResult {
  const { startingPage, ...policy } = effective.policy;
  const withoutPod = policy.sleep ? "hold" : "starting";
  const route = {
    ...routeFor(claim, upstream, {
      answer: upstream ? "proxy" : withoutPod,
      ...policy,
      protocol,
      trouble: waitingReason,
    }),
    access,
  };
  if (upstream) return { claim, effective, route };
  return {
    claim,
    effective,
    route: policy.sleep || startingPage ? route : undefined,
    refusal: whyNoPod(claim, waitingReason),
  };
}

const targetOf = ({ deployment, host }: Claim, backend: Backend, reaches: PortRef): Target => ({
  deployment,
  host,
  isThisPort(ref) {
    const found = backend.resolve(ref);
    return found && found.reaches === reaches;
  },
  isContainerPort: (ref) => containerPort(deployment.template.ports, ref) === reaches,
});

const blocked = (claim: Claim, refusal: Refusal): HostResult => ({
  claim,
  route: routeFor(claim, "", { answer: "blocked" }),
  refusal,
});

const routeFor = ({ id, host, deployment }: Claim, upstream: string, config: RouteConfig): Route => ({
  id,
  host,
  deployment: keyOf(deployment),
  upstream,
  config,
});

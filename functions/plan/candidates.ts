/**
 * Plans each workload by itself, before conflicts over hosts are settled. Results grow by `Object.assign`: an object that is
 * spread into one with more fields gets a hidden class of its own in V8, which makes every later pass over thousands of them slow.
 */

import { joinAddress } from "../model/addresses.ts";
import { unknownAnnotationRefusal } from "../model/annotations.ts";
import type { PortRef } from "../model/names.ts";
import type { Rules, Workload } from "../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import { WAITING_REASONS, type WaitingReason, waitingReasonOf, whyStuck } from "../model/waiting-reasons.ts";
import {
  type Backend,
  type BackendInputs,
  backendOf,
  containerPort,
  mainPortOf,
  type Protocol,
  protocolsOf,
  serviceKeyOf,
} from "./backend.ts";
import { TOO_MANY_EXTRAS } from "./budgets.ts";
import { type Claim, claimsOf, isSelected, optOut } from "./claims.ts";
import { rivalsIn, roleForWorkload } from "./installations.ts";
import { prefixesOf } from "./paths.ts";
import { type Access, accessTo, type Sharing, sharingOf } from "./policy/access.ts";
import type { Sleep } from "./policy/fields.ts";
import { outsideLoginDomain, type Target } from "./policy/login.ts";
import { type EffectivePolicy, mergePolicies } from "./policy/merge.ts";
import type { PoliciesInReach } from "./policy/precedence.ts";
import { closed, type HostResult, type Result, routeFor } from "./result.ts";
import { type HostState, joinConfig } from "./route.ts";
import { keepAwakeOf, sleepRuleOf, wakeTokenOf } from "./sleep.ts";
import { cannotSleep, notEnabled } from "./statefulsets.ts";

const NO_READY_POD = refuse("NoReadyPod", "The workload has no Ready Pod.");
const SLEEPING = refuse("Sleeping", "The workload was idle, and sleeps until its next request.");
const GROUP_WAKING = refuse("NoReadyPod", "The workload waits for the others of its group to be Ready.");
const POLICY_UNREADABLE = refuse("PolicyUnreadable", "RoutePolicies cannot be read, so nothing new is published.");

interface CandidateInputs extends BackendInputs {
  /** Absent when the RoutePolicies cannot be read. */
  policies: PoliciesInReach | undefined;
  loginHosts: readonly string[];
  /** It may call others of its namespace through a Service, or be called by them. */
  mayBeCalled: boolean;
  /** It gets no further host, path or share. */
  isOverBudget: boolean;
}

/** What a workload would get if nobody else claimed its hosts. */
export function candidateFor(inputs: CandidateInputs, rules: Rules): Result {
  const result = withoutPaths(inputs, rules);
  if (inputs.isOverBudget) return { ...result, refusals: [...result.refusals, TOO_MANY_EXTRAS] };
  const { prefixes, mistakes } = prefixesOf(inputs.workload);
  if (result.hosts.length === 0 || prefixes.length + mistakes.length === 0 || optOut(inputs.workload)) return result;
  const takesPaths = ({ claim }: HostResult): boolean => prefixes.length > 0 && claim.port === undefined;
  const hosts = result.hosts.map((host) => (takesPaths(host) ? Object.assign(host, { prefixes }) : host));
  return { ...result, hosts, refusals: [...result.refusals, ...mistakes] };
}

export const withoutHosts = (workload: Workload, rules: Rules, selected: boolean): Result => ({
  workload,
  role: roleForWorkload(workload, rules, selected),
  rivals: selected ? rivalsIn(workload.marks, rules) : [],
  pods: [],
  hosts: [],
  refusals: [],
});

/** All of a result that does not depend on its hosts. */
function beforeHosts(inputs: CandidateInputs, rules: Rules, unclaimed: readonly Refusal[]): Result {
  const { workload, pods, policies } = inputs;
  const keepAwake = keepAwakeOf(workload);
  const mistakes = workload.unknownAnnotations
    .map(unknownAnnotationRefusal)
    .concat(isRefusal(keepAwake) ? keepAwake : []);
  const rule = sleepRuleOf(workload, policies, rules, inputs.mayBeCalled);
  const staysAwake = cannotSleep(workload);
  // One with a host stays in its group and keeps that awake, since its visitors may need the others.
  const sleep = staysAwake && notEnabled(workload) ? undefined : rule;
  const ofSleep = staysAwake && typeof rule === "object" ? [staysAwake] : [];
  const refusals = [...unclaimed, ...ofSleep, ...(workload.infrastructure ? [] : mistakes)];
  // We write nothing to a StatefulSet that has nothing to do with us. Its operator might undo that, again and again.
  const isInGroup = rule === "unknown" ? workload.marks.length > 0 : rule !== undefined;
  const isBystander = notEnabled(workload) && mistakes.length === 0 && (!isInGroup || workload.statefulSet?.operator);
  const mainPort = mainPortOf(workload, rules);
  return Object.assign(withoutHosts(workload, rules, isSelected(workload, rules) && !isBystander), {
    pods,
    sleep,
    refusals,
    mainPort: isRefusal(mainPort) ? undefined : mainPort,
  });
}

function withoutPaths(inputs: CandidateInputs, rules: Rules): Result {
  const { workload, pods, policies, loginHosts } = inputs;
  const { claims, refusals } = claimsOf(workload, rules, loginHosts);
  const result = beforeHosts(inputs, rules, refusals);
  if (claims.length === 0) return result;
  const refuseAll = (refusal: Refusal): Result => ({ ...result, hosts: claims.map((claim) => ({ claim, refusal })) });
  const backend = optOut(workload) ?? backendOf(inputs, rules);
  if (isRefusal(backend)) return refuseAll(backend);
  const protocols = protocolsOf(workload, backend);
  if (isRefusal(protocols)) return refuseAll(protocols);
  const held = whyHeld(workload, result.sleep);
  const sharing = sharingOf(workload, claims, backend);
  const shared = {
    backend,
    protocols,
    policies,
    address: held ? undefined : backend.address,
    noPod: held === SLEEPING || (held && backend.address) ? held : whyNoPod(waitingReasonOf(workload, pods)),
    waitingReason: backend.address ? undefined : whyStuck(workload, pods),
    sharing: inputs.isOverBudget && !isRefusal(sharing) ? { ...sharing, shares: [] } : sharing,
  };
  // Past the budget it keeps its claims, so that nobody takes those hosts meanwhile.
  const hostFor = (claim: Claim): HostResult =>
    inputs.isOverBudget && !claim.main
      ? { claim, refusal: TOO_MANY_EXTRAS }
      : withWakeToken(hostCandidate(claim, shared), rules);
  return Object.assign(result, {
    hosts: claims.map(hostFor),
    via: pods.some(({ address }) => address === backend.address) ? undefined : backend.address,
  });
}

/** Why Caddy holds requests even if a Pod is Ready. A group's member waits until its sleep record is removed. */
function whyHeld({ sleep }: Workload, rule: Result["sleep"]): Refusal | undefined {
  if (sleep === "asleep") return SLEEPING;
  return sleep === "superseded" && rule !== "unknown" && rule?.settings.together ? GROUP_WAKING : undefined;
}

function withWakeToken(host: HostResult, rules: Rules): HostResult {
  const { claim, route } = host;
  if (route?.config.sleep) route.wakeToken = wakeTokenOf(route, claim.workload, rules);
  return host;
}

const whyNoPod = (waitingReason: WaitingReason | undefined): Refusal =>
  waitingReason
    ? refuse("NoReadyPod", `The Pod cannot start: ${WAITING_REASONS[waitingReason]} (${waitingReason}).`)
    : NO_READY_POD;

/** What all the hosts of a workload have in common. */
interface Shared {
  backend: Backend;
  protocols: ReadonlyMap<PortRef, Protocol | undefined>;
  sharing: Sharing | Refusal;
  policies: PoliciesInReach | undefined;
  /** Where requests go. Without it, `noPod` says why, and `waitingReason` is what the waiting page shows. */
  address: string | undefined;
  noPod: Refusal;
  waitingReason: WaitingReason | undefined;
}

function hostCandidate(claim: Claim, shared: Shared): HostResult {
  const { backend, protocols, sharing, policies, address, noPod, waitingReason } = shared;
  const ref = claim.port ?? backend.mainPort;
  const port = backend.resolve(ref);
  if (port === undefined) {
    const refusal = refuse("InvalidPort", `No port ${quote(String(ref))} is declared by the Pod or its Service.`);
    return { claim, refusal };
  }
  const upstream = address === undefined ? "" : joinAddress(address, port.dial);
  if (!policies) {
    const access = isRefusal(sharing)
      ? undefined
      : (allowPublic: boolean) => accessTo(port.reaches, sharing, allowPublic).access;
    return {
      claim,
      withheld: { upstream, access },
      refusal: upstream ? POLICY_UNREADABLE : noPod,
    };
  }

  const effective = mergePolicies(targetOf(claim, backend, port.reaches), policies);
  if (isRefusal(effective)) return closed(claim, "blocked", effective);
  const destination = { upstream, protocol: protocols.get(port.reaches), noPod, waitingReason };
  const ownership = effective.policy.auth?.forward?.ownership;
  const problems = outsideLoginDomain(claim, effective.policy);
  if (!ownership) {
    return claim.workload.isPrivate && !effective.liftsOwnerCheck
      ? Object.assign(closedAsUnchecked(claim), { effective })
      : Object.assign(routed(claim, destination, effective), { problems });
  }
  if (isRefusal(sharing)) return Object.assign(closed(claim, "ownerless", sharing), { effective });
  const { access, problems: more } = accessTo(port.reaches, sharing, ownership.allowPublic);
  return Object.assign(routed(claim, destination, effective, access), { problems: [...more, ...problems] });
}

interface HostDestination extends Pick<Shared, "noPod" | "waitingReason"> {
  upstream: string;
  protocol: Protocol | undefined;
}

/** Leaves out the sleep settings that Caddy does not use, so that a change to groups or hours causes no reload. */
const forCaddy = ({ after, ignorePaths, holdFor }: Sleep): Sleep => ({ after, ignorePaths, holdFor });

function routed(
  claim: Claim,
  { upstream, protocol, noPod, waitingReason }: HostDestination,
  effective: EffectivePolicy,
  access?: Access,
): HostResult {
  const { startingPage, ...policy } = effective.policy;
  policy.sleep &&= forCaddy(policy.sleep);
  const withoutPod = policy.sleep ? "hold" : "starting";
  const state: HostState = {
    answer: upstream ? "proxy" : withoutPod,
    protocol,
    waitingReason,
    viaService: serviceKeyOf(claim.workload) ? true : undefined,
    isLogin: claim.login || undefined,
    ignoresOwner: (claim.workload.isPrivate && !access) || undefined,
  };
  const route = Object.assign(routeFor(claim, upstream, joinConfig(state, policy)), { access });
  if (upstream) return { claim, effective, route };
  return {
    claim,
    effective,
    route: policy.sleep || startingPage ? route : undefined,
    refusal: noPod,
  };
}

const targetOf = ({ workload, host }: Claim, backend: Backend, reaches: PortRef): Target => ({
  workload,
  host,
  isThisPort(ref) {
    const found = backend.resolve(ref);
    return found && found.reaches === reaches;
  },
  isContainerPort: (ref) => containerPort(workload.template.ports, ref) === reaches,
});

const OWNER_NOT_CHECKED = refuse(
  "OwnerNotChecked",
  "The workload has an owner or a share that no RoutePolicy checks, so its hosts are closed.",
);

export const closedAsUnchecked = (claim: Claim): HostResult => closed(claim, "unchecked", OWNER_NOT_CHECKED);

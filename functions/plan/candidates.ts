/**
 * Plans each workload by itself, before conflicts over hosts are settled. Results grow by `Object.assign`: an object that is
 * spread into one with more fields gets a hidden class of its own in V8, which makes every later pass over thousands of them slow.
 */

import { unknownAnnotationRefusal } from "../model/annotations.ts";
import type { Rules, Workload } from "../model/objects.ts";
import { isRefusal, type Refusal, refuse } from "../model/reasons.ts";
import { WAITING_REASONS, type WaitingReason, waitingReasonOf, whyStuck } from "../model/waiting-reasons.ts";
import { type Backend, type BackendInputs, backendOf, mainPortOf, presumedBackend, protocolsOf } from "./backend.ts";
import { TOO_MANY_EXTRAS } from "./budgets.ts";
import { type Claim, claimsOf, isSelected, optOut } from "./claims.ts";
import { hostCandidate, type Shared } from "./hosts.ts";
import { rivalsIn, roleForWorkload } from "./installations.ts";
import { prefixesOf } from "./paths.ts";
import { sharingOf } from "./policy/access.ts";
import type { PoliciesInReach } from "./policy/precedence.ts";
import type { HostResult, Result } from "./result.ts";
import { keepAwakeOf, sleepRuleOf, tokenOf } from "./sleep.ts";
import { cannotSleep, notEnabled } from "./statefulsets.ts";

const NO_READY_POD = refuse("NoReadyPod", "The workload has no Ready Pod.");
const SLEEPING = refuse("Sleeping", "The workload was idle, and sleeps until its next request.");
const GROUP_WAKING = refuse("NoReadyPod", "The workload waits for the others of its group to be Ready.");

interface CandidateInputs extends BackendInputs {
  /** Absent when the RoutePolicies cannot be read. */
  policies: PoliciesInReach | undefined;
  loginHosts: readonly string[];
  /** It may call others of its namespace through a Service, or be called by them. */
  mayBeCalled: boolean;
  /** It gets no further host, path or share. */
  isOverBudget: boolean;
  now: number;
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
  const { workload, pods, loginHosts } = inputs;
  const { claims, refusals } = claimsOf(workload, rules, loginHosts);
  const result = beforeHosts(inputs, rules, refusals);
  if (claims.length === 0) return result;

  const refuseAll = (refusal: Refusal): Result => {
    // Its owner's home page still lists one that is stopped or broken.
    const isListed = workload.isPrivate && !optOut(workload);
    const guarded = isListed ? hostsOf(claims, result, presumedBackend(inputs, rules), new Map(), inputs) : [];
    return Object.assign(result, {
      hosts: claims.map((claim, index) => ({ claim, refusal, guard: guarded[index]?.guard })),
    });
  };
  const backend = optOut(workload) ?? backendOf(inputs, rules);
  if (isRefusal(backend)) return refuseAll(backend);
  const protocols = protocolsOf(workload, backend);
  if (isRefusal(protocols)) return refuseAll(protocols);
  return Object.assign(result, {
    hosts: hostsOf(claims, result, backend, protocols, inputs).map((host) => withToken(host, rules)),
    via: pods.some(({ address }) => address === backend.address) ? undefined : backend.address,
  });
}

function hostsOf(
  claims: readonly Claim[],
  { sleep }: Result,
  backend: Backend,
  protocols: Shared["protocols"],
  inputs: CandidateInputs,
): HostResult[] {
  const { workload, pods, policies } = inputs;
  const held = whyHeld(workload, sleep);
  const sharing = sharingOf(workload, claims, backend, inputs.now);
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
  return claims.map((claim) =>
    inputs.isOverBudget && !claim.main ? { claim, refusal: TOO_MANY_EXTRAS } : hostCandidate(claim, shared),
  );
}

/** Why Caddy holds requests even if a Pod is Ready. A group's member waits until its sleep record is removed. */
function whyHeld({ sleep }: Workload, rule: Result["sleep"]): Refusal | undefined {
  if (sleep === "asleep") return SLEEPING;
  return sleep === "superseded" && rule !== "unknown" && rule?.settings.together ? GROUP_WAKING : undefined;
}

function withToken(host: HostResult, rules: Rules): HostResult {
  const { claim, route } = host;
  if (route?.config.sleep) route.token = tokenOf(route, claim.workload, rules);
  return host;
}

const whyNoPod = (waitingReason: WaitingReason | undefined): Refusal =>
  waitingReason
    ? refuse("NoReadyPod", `The Pod cannot start: ${WAITING_REASONS[waitingReason]} (${waitingReason}).`)
    : NO_READY_POD;

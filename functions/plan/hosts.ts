/** Plans one host of a workload: its port, its policies, who may enter, and what Caddy answers. */
import { joinAddress } from "../model/addresses.ts";
import type { PortRef } from "../model/names.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import type { WaitingReason } from "../model/waiting-reasons.ts";
import { type Backend, containerPort, type Protocol, serviceKeyOf } from "./backend.ts";
import type { Claim } from "./claims.ts";
import { accessTo, type Sharing } from "./policy/access.ts";
import type { Sleep } from "./policy/fields.ts";
import { outsideLoginDomain, type Target } from "./policy/login.ts";
import { type EffectivePolicy, mergePolicies } from "./policy/merge.ts";
import type { PoliciesInReach } from "./policy/precedence.ts";
import { closed, type Guard, type HostResult, routeFor } from "./result.ts";
import { type HostState, joinConfig } from "./route.ts";

const POLICY_UNREADABLE = refuse("PolicyUnreadable", "RoutePolicies cannot be read, so nothing new is published.");
const OWNER_NOT_CHECKED = refuse(
  "OwnerNotChecked",
  "The workload has an owner or a share that no RoutePolicy checks, so its hosts are closed.",
);

export const closedAsUnchecked = (claim: Claim): HostResult => closed(claim, "unchecked", OWNER_NOT_CHECKED);

/** What all the hosts of a workload have in common. */
export interface Shared {
  backend: Backend;
  protocols: ReadonlyMap<PortRef, Protocol | undefined>;
  sharing: Sharing | Refusal;
  policies: PoliciesInReach | undefined;
  /** Where requests go. Without it, `noPod` says why, and `waitingReason` is what the waiting page shows. */
  address: string | undefined;
  noPod: Refusal;
  waitingReason: WaitingReason | undefined;
}

interface Destination extends Pick<Shared, "noPod" | "waitingReason"> {
  /** The container port, or the name that no port has. */
  reaches: PortRef;
  upstream: string;
  protocol?: Protocol;
}

function destinationOf(claim: Claim, { backend, protocols, address, noPod, waitingReason }: Shared): Destination {
  const ref = claim.port ?? backend.mainPort;
  const port = backend.resolve(ref);
  if (port === undefined) {
    // During a rollout, the Pod that is Ready may lack a port that the next one has.
    if (!serviceKeyOf(claim.workload) && containerPort(claim.workload.template.ports, ref))
      return { reaches: ref, upstream: "", noPod, waitingReason };
    const noPort = refuse("InvalidPort", `No port ${quote(String(ref))} is declared by the Pod or its Service.`);
    return { reaches: ref, upstream: "", noPod: noPort, waitingReason: undefined };
  }
  const upstream = address === undefined ? "" : joinAddress(address, port.dial);
  return { reaches: port.reaches, upstream, protocol: protocols.get(port.reaches), noPod, waitingReason };
}

export function hostCandidate(claim: Claim, shared: Shared): HostResult {
  const { backend, sharing, policies } = shared;
  const destination = destinationOf(claim, shared);
  const { reaches, upstream, noPod } = destination;
  if (!policies) {
    const access = isRefusal(sharing)
      ? undefined
      : (allowPublic: boolean) => accessTo(reaches, sharing, allowPublic).access;
    return { claim, withheld: { upstream, access }, refusal: upstream ? POLICY_UNREADABLE : noPod };
  }

  const target = targetOf(claim, backend, reaches);
  const effective = mergePolicies(target, policies);
  if (isRefusal(effective))
    return Object.assign(closed(claim, "blocked", effective), {
      guard: widerGuard(target, policies, reaches, sharing),
    });
  const { policy } = effective;
  const ownership = policy.auth?.forward?.ownership;
  const problems = outsideLoginDomain(claim, policy);
  if (!ownership) {
    return claim.workload.isPrivate && !effective.liftsOwnerCheck
      ? Object.assign(closedAsUnchecked(claim), { effective })
      : Object.assign(routed(claim, destination, effective), { problems });
  }
  if (isRefusal(sharing)) return Object.assign(closed(claim, "ownerless", sharing), { effective });
  const { access, shares, problems: more } = accessTo(reaches, sharing, ownership.allowPublic);
  const guard = { policy, access, shares };
  return Object.assign(routed(claim, destination, effective, guard), { guard, problems: [...more, ...problems] });
}

/** Who could enter if a tenant's own policies did not close the host. Their home pages then show it as broken. */
function widerGuard(
  target: Target,
  policies: PoliciesInReach,
  reaches: PortRef,
  sharing: Shared["sharing"],
): Guard | undefined {
  const wider = mergePolicies(target, { ...policies, local: [] });
  if (isRefusal(wider) || isRefusal(sharing)) return undefined;
  const { access, shares } = accessTo(reaches, sharing, wider.policy.auth?.forward?.ownership?.allowPublic ?? false);
  return { policy: wider.policy, access, shares };
}

/** Leaves out the sleep settings that Caddy does not use, so that a change to groups or hours causes no reload. */
const forCaddy = ({ after, ignorePaths, holdFor }: Sleep): Sleep => ({ after, ignorePaths, holdFor });

function routed(claim: Claim, destination: Destination, effective: EffectivePolicy, guard?: Guard): HostResult {
  const { upstream, protocol, noPod, waitingReason } = destination;
  const { startingPage, ...policy } = effective.policy;
  // No Pod would answer at a wrong port, so a request there is not held and wakes nothing.
  const isWrongPort = noPod.reason === "InvalidPort";
  policy.sleep &&= isWrongPort ? undefined : forCaddy(policy.sleep);
  const withoutPod = (isWrongPort && "wrongPort") || (policy.sleep && "hold") || (startingPage && "starting");
  const answer = upstream ? "proxy" : withoutPod;
  if (!answer) return { claim, effective, refusal: noPod };
  const state: HostState = {
    answer,
    protocol,
    waitingReason,
    viaService: serviceKeyOf(claim.workload) ? true : undefined,
    isLogin: claim.login || undefined,
    ignoresOwner: (claim.workload.isPrivate && !guard) || undefined,
  };
  const route = Object.assign(routeFor(claim, upstream, joinConfig(state, policy)), { access: guard?.access });
  return { claim, effective, route, refusal: upstream ? undefined : noPod };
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

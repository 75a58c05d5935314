import { joinAddress } from "./addresses.ts";
import { type Backend, backendOf } from "./backend.ts";
import { abstention, type Claim, claimsOf } from "./claims.ts";
import { type EffectivePolicy, mergePolicies, type PoliciesInReach } from "./merge.ts";
import { keyOf, type Rules, type Workload } from "./model.ts";
import type { PortRef } from "./names.ts";
import { isRefusal, quote, type Refusal, refuse } from "./reasons.ts";
import type { Services } from "./services.ts";
import type { Handling, Route } from "./table.ts";

/** What a Deployment would get for one claim if nobody else claimed the host. */
export interface Wish {
  claim: Claim;
  route?: Route;
  /** Why the host does not reach a Pod. It may still have a route that says so. */
  refusal?: Refusal;
  effective?: EffectivePolicy;
}

export interface Wishes {
  workload: Workload;
  /** The main host's first. */
  wishes: Wish[];
  /** What was refused before it became a claim. */
  refusals: Refusal[];
}

export interface Surroundings {
  rules: Rules;
  services: Services;
  /** Absent when the namespace's policies could not be read. */
  policiesFor(namespace: string): PoliciesInReach | undefined;
  current(host: string): Route | undefined;
}

const NO_READY_POD = refuse("NoReadyPod", "The Deployment has no Ready Pod.");

export function wishesOf(workload: Workload, around: Surroundings): Wishes {
  const { claims, refusals } = claimsOf(workload, around.rules);
  if (claims.length === 0) return { workload, wishes: [], refusals };
  const backend = abstention(workload) ?? backendOf(workload, around.services, around.rules);
  const wishes = claims.map((claim) =>
    isRefusal(backend) ? { claim, refusal: backend } : wish(claim, backend, around),
  );
  return { workload, wishes, refusals };
}

function wish(claim: Claim, backend: Backend, around: Surroundings): Wish {
  const ref = claim.port ?? backend.mainPort;
  const port = backend.resolve(ref);
  if (port === undefined) {
    return {
      claim,
      refusal: refuse("InvalidPort", `No port ${quote(String(ref))} is declared by the Pod or its Service.`),
    };
  }
  const upstream = backend.address === undefined ? "" : joinAddress(backend.address, port.dial);

  const reach = around.policiesFor(claim.claimant.namespace);
  if (!reach) return withoutPolicies(claim, upstream, around.current(claim.host));
  const isThisPort = (other: PortRef): boolean | undefined => {
    const found = backend.resolve(other);
    return found && found.reaches === port.reaches;
  };
  const effective = mergePolicies(claim.claimant, isThisPort, reach);
  if (isRefusal(effective)) return { claim, route: routeFor(claim, "", { answer: "blocked" }), refusal: effective };

  const { startingPage, ...policy } = effective.policy;
  if (upstream) return { claim, effective, route: routeFor(claim, upstream, { answer: "proxy", ...policy }) };
  const route = startingPage ? routeFor(claim, "", { answer: "starting", ...policy }) : undefined;
  return { claim, effective, route, refusal: NO_READY_POD };
}

/** Fails closed: a route stays as it is while its address is right, and nothing new is published. */
function withoutPolicies(claim: Claim, upstream: string, current: Route | undefined): Wish {
  const route = current?.id === claim.id && [upstream, ""].includes(current.upstream) ? current : undefined;
  if (route?.upstream) return { claim, route };
  const unreadable = refuse("PolicyUnreadable", "RoutePolicies cannot be read, so nothing new is published.");
  return { claim, route, refusal: upstream ? unreadable : NO_READY_POD };
}

const routeFor = ({ id, host, claimant }: Claim, upstream: string, handling: Handling): Route => ({
  id,
  host,
  owner: keyOf(claimant),
  upstream,
  handling,
});

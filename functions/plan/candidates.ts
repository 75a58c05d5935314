import { joinAddress } from "./addresses.ts";
import { type Backend, backendOf, type Workload } from "./backend.ts";
import { abstention, type Claim, claimsOf } from "./claims.ts";
import { mergePolicies, type PoliciesInReach } from "./merge.ts";
import { keyOf, type Rules } from "./model.ts";
import type { PortRef } from "./names.ts";
import { isRefusal, quote, refuse } from "./reasons.ts";
import type { HostResult, Result } from "./result.ts";
import type { Route, RouteConfig } from "./route.ts";

const NO_READY_POD = refuse("NoReadyPod", "The Deployment has no Ready Pod.");
const POLICY_UNREADABLE = refuse("PolicyUnreadable", "RoutePolicies cannot be read, so nothing new is published.");

/** What a Deployment would get if nobody else claimed its hosts. `policies` is absent when they cannot be read. */
export function candidateFor(workload: Workload, policies: PoliciesInReach | undefined, rules: Rules): Result {
  const { deployment } = workload;
  const { claims, refusals } = claimsOf(deployment, rules);
  if (claims.length === 0) return { deployment, hosts: [], refusals };
  const backend = abstention(deployment) ?? backendOf(workload, rules);
  const hosts = claims.map((claim) =>
    isRefusal(backend) ? { claim, refusal: backend } : hostCandidate(claim, backend, policies),
  );
  return { deployment, hosts, refusals };
}

function hostCandidate(claim: Claim, backend: Backend, policies: PoliciesInReach | undefined): HostResult {
  const ref = claim.port ?? backend.mainPort;
  const port = backend.resolve(ref);
  if (port === undefined) {
    const refusal = refuse("InvalidPort", `No port ${quote(String(ref))} is declared by the Pod or its Service.`);
    return { claim, refusal };
  }
  const upstream = backend.address === undefined ? "" : joinAddress(backend.address, port.dial);
  if (!policies) return { claim, withheldUpstream: upstream, refusal: upstream ? POLICY_UNREADABLE : NO_READY_POD };

  const isThisPort = (other: PortRef): boolean | undefined => {
    const found = backend.resolve(other);
    return found && found.reaches === port.reaches;
  };
  const effective = mergePolicies(claim.deployment, isThisPort, policies);
  if (isRefusal(effective)) return { claim, route: routeFor(claim, "", { answer: "blocked" }), refusal: effective };

  const { startingPage, ...policy } = effective.policy;
  if (upstream) return { claim, effective, route: routeFor(claim, upstream, { answer: "proxy", ...policy }) };
  const route = startingPage ? routeFor(claim, "", { answer: "starting", ...policy }) : undefined;
  return { claim, effective, route, refusal: NO_READY_POD };
}

const routeFor = ({ id, host, deployment }: Claim, upstream: string, config: RouteConfig): Route => ({
  id,
  host,
  deployment: keyOf(deployment),
  upstream,
  config,
});

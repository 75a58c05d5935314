/** The checks of `doctor` that judge by the plan. Run before an upgrade, they show what it would close. */

import { isUnder } from "../../model/names.ts";
import { keyOf } from "../../model/objects.ts";
import { operatorRefusal } from "../../plan/fit.ts";
import { hostIn } from "../../plan/policy/login.ts";
import { forwardAuthOf, type RoutePolicy } from "../../plan/policy/policy.ts";
import { voidsShares } from "../../plan/policy/share.ts";
import { refusalsOf, routesOf, uncheckedHostsOf } from "../../plan/result.ts";
import type { Route } from "../../plan/route.ts";
import { delay } from "../../runtime/time.ts";
import type { Context } from "../context.ts";
import { fail, failEach, MAX_SHOWN, notChecked, ok, some, type Verdict, warn } from "../output.ts";
import { type Snapshot, takeSnapshot } from "../snapshot.ts";
import { judgeCertificates, mountedCertificates, orderedOnDemand } from "./certificate.ts";
import { Checker } from "./steps.ts";

/** `doctor` looks again after this long, so that it does not report a change that the function is still writing. */
const SECOND_LOOK_MS = 3_000;

/** For each replica, what a sync would change. */
const differences = ({ replicas }: Snapshot): Map<string, string[]> =>
  new Map(
    replicas.map(({ name, caddyState, changes }) => [
      name,
      [...(caddyState?.intact === false ? ["the route as a whole"] : []), ...changes.map(({ route }) => route.host)],
    ]),
  );

export async function checkRoutes(context: Context, first: Snapshot): Promise<Verdict[]> {
  const readable = first.replicas.filter(({ caddyState }) => caddyState && !caddyState.proxy.obstacle);
  const [failure] = first.plan.state.failures;
  if (failure) return [notChecked(failure.message)];
  if (readable.length === 0) return [notChecked("No Caddy can be compared with the plan")];

  const before = differences(first);
  const differs = readable.some(({ name }) => before.get(name)?.length);
  const second = differs ? await delay(SECOND_LOOK_MS).then(() => takeSnapshot(context)) : first;
  const after = differences(second);
  const faults = second.replicas.flatMap(({ name, caddyState }) => {
    const lasting = after.get(name)?.filter((what) => before.get(name)?.includes(what)) ?? [];
    if (lasting.length === 0) return [];
    const what = caddyState?.proxy.lookup ? "has an empty host table" : "is empty";
    const fault = caddyState?.empty
      ? `${what}, so it serves no workspace`
      : `differs from the plan in ${some(lasting)}`;
    return [`${name} ${fault}. Run caddy-router sync, and see the function's log for why it did not do that`];
  });
  const unread = first.replicas.filter((replica) => !readable.includes(replica));
  return [
    ...failEach(faults, `As planned on ${some(readable.map(({ name }) => name))}`),
    ...unread.map(({ name }) => notChecked(`${name} cannot be compared with the plan`)),
  ];
}

/** A bad policy fails the check only in POLICY_NAMESPACE, where it closes everyone's hosts. A tenant's only warns. */
export function checkPolicies({ settings }: Context, found: Snapshot): Verdict[] {
  const { plan } = found;
  const unread = plan.state.failures.find(({ part }) => part === "policies");
  if (unread) return [notChecked(unread.message)];
  const refused = plan.policies.flatMap(({ source, role, conditions: [accepted] }): Verdict[] => {
    if (role === "none") return [];
    const result = source.namespace === settings.policyNamespace ? "fail" : "warn";
    const faults =
      accepted?.status === "True"
        ? deadLinksOf(source, settings.baseDomain, found)
        : [`is not accepted, so its targets answer 503: ${accepted?.message}`];
    return faults.map((fault) => ({ result, detail: `RoutePolicy ${keyOf(source)} ${fault}` }));
  });
  return refused.length > 0 ? refused : [ok("Every RoutePolicy is accepted")];
}

/** Finds sign-in and sign-out URLs whose host has no route. Hosts outside BASE_DOMAIN may be served elsewhere. */
function deadLinksOf(policy: RoutePolicy, baseDomain: string, { results, replicas }: Snapshot): string[] {
  const isServed = (host: string): boolean =>
    results.some(({ hosts }) => hosts.some(({ route }) => route?.host === host)) ||
    replicas.some(
      ({ caddyState }) => caddyState && operatorRefusal(host, caddyState.operatorHosts)?.reason === "HostReserved",
    );
  return (["signInURL", "signOutURL"] as const).flatMap((name) => {
    const host = hostIn(forwardAuthOf(policy)?.[name]);
    if (!host || !isUnder(host, baseDomain) || isServed(host)) return [];
    return `sends browsers to ${host} with ${name}, and that host has no route. See caddy-router status for the login Deployment`;
  });
}

const servedRoutes = ({ results }: Snapshot): Route[] => [...routesOf(results).values()];

/** Runs the step `auth-service` of `status` for each auth service that a route uses. */
export async function checkAuthServices(context: Context, found: Snapshot): Promise<Verdict[]> {
  const checker = new Checker(context, found);
  const verdicts = new Set(await Promise.all(servedRoutes(found).map((route) => checker.checkAuth(route))));
  const amiss = [...verdicts].filter(({ result }) => result !== "ok");
  return amiss.length > 0 ? amiss : [ok("Each that is in use answers")];
}

export async function checkCertificates(context: Context, found: Snapshot): Promise<Verdict[]> {
  const certificates = await mountedCertificates(context);
  if (certificates.length === 0) {
    return found.replicas.some(({ caddyState }) => caddyState?.proxy.tls === false)
      ? [ok("Caddy serves plain HTTP")]
      : [notChecked("There is no TLS Secret to read. caddy-router status NAME asks Caddy for one host's certificate")];
  }
  const uncovered = servedRoutes(found)
    .filter(({ host }) => !orderedOnDemand(host, certificates, context))
    .map(({ host }) => judgeCertificates(host, certificates))
    .filter(({ result }) => result !== "ok");
  const more =
    uncovered.length > MAX_SHOWN ? [warn(`The same holds for ${uncovered.length - MAX_SHOWN} more hosts`)] : [];
  const butCustom = context.settings.acmeEmail ? " for which Caddy orders no certificate" : "";
  return uncovered.length > 0
    ? [...uncovered.slice(0, MAX_SHOWN), ...more]
    : [ok(`The TLS Secrets cover every host${butCustom}`)];
}

export function checkOwners({ settings }: Context, { results }: Snapshot): Verdict[] {
  const closed = results.flatMap((result) =>
    uncheckedHostsOf(result).map((host) => `${host} (${keyOf(result.workload)})`),
  );
  if (closed.length === 0) return [ok("No host is closed for want of a policy that checks its owner")];
  const fix = settings.policyNamespace
    ? "Apply a RoutePolicy with auth.forward.ownership"
    : "Apply a RoutePolicy with auth.forward.ownership, and set POLICY_NAMESPACE if it is in another namespace";
  const heading = `No RoutePolicy checks the owner or the shares of these hosts, which closes them. ${fix}:`;
  return [fail([heading, ...closed].join("\n"))];
}

export function checkServices(_: Context, { results }: Snapshot): Verdict[] {
  const refused = results.flatMap(({ hosts }) =>
    hosts.flatMap(({ claim, refusal }) =>
      refusal?.reason === "ServiceRefused" ? `${claim.host}: ${refusal.message}` : [],
    ),
  );
  const heading = "These hosts in service mode have no route:";
  return refused.length > 0 ? [warn([heading, ...refused].join("\n"))] : [];
}

export function checkShares(_: Context, { results }: Snapshot): Verdict[] {
  const voided = results.flatMap((result) =>
    refusalsOf(result)
      .filter(voidsShares)
      .map(({ message }) => `${keyOf(result.workload)}: ${message}`),
  );
  const heading = "Only the owner gets into these workloads, since their shares are void:";
  return [voided.length > 0 ? warn([heading, ...voided].join("\n")) : ok("None is ambiguous")];
}

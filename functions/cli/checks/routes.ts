/** The checks of `doctor` that judge by the plan. Run before an upgrade, they show what it would close. */

import { isUnder } from "../../model/names.ts";
import { keyOf } from "../../model/objects.ts";
import { operatorRefusal } from "../../plan/fit.ts";
import { hostIn } from "../../plan/policy/login.ts";
import { forwardAuthOf, type RoutePolicy } from "../../plan/policy/policy.ts";
import { voidsShares } from "../../plan/policy/share.ts";
import { refusalsOf, uncheckedHostsOf } from "../../plan/result.ts";
import { delay } from "../../runtime/time.ts";
import type { Context } from "../context.ts";
import { type Check, fail, failEach, named, notChecked, ok, type Verdict, warn } from "../output.ts";
import { type Snapshot, takeSnapshot } from "../snapshot.ts";
import { mountedCertificates } from "./certificate.ts";
import { Checker } from "./steps.ts";

/** `doctor` looks again after this long, so that it does not report a change that the function is still writing. */
const SECOND_LOOK_MS = 3_000;
const MAX_SHOWN = 3;

export const some = (items: readonly string[]): string =>
  [...items.slice(0, MAX_SHOWN), ...(items.length > MAX_SHOWN ? [`and ${items.length - MAX_SHOWN} more`] : [])].join(
    ", ",
  );

/** For each replica, what a sync would change. */
const differences = ({ replicas }: Snapshot): Map<string, string[]> =>
  new Map(
    replicas.map(({ name, caddyState, changes }) => [
      name,
      [...(caddyState?.intact === false ? ["the route as a whole"] : []), ...changes.map(({ route }) => route.host)],
    ]),
  );

export async function checkRoutes(context: Context, first: Snapshot): Promise<Check[]> {
  const readable = first.replicas.filter(({ caddyState }) => caddyState && !caddyState.proxy.obstacle);
  const [failure] = first.plan.state.failures;
  if (failure) return [named("routes", notChecked(failure.message))];
  if (readable.length === 0) return [named("routes", notChecked("No Caddy can be compared with the plan"))];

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
    ...failEach("routes", faults, `As planned on ${some(readable.map(({ name }) => name))}`),
    ...unread.map(({ name }) => named("routes", notChecked(`${name} cannot be compared with the plan`))),
  ];
}

/** A bad policy fails the check only in POLICY_NAMESPACE, where it closes everyone's hosts. A tenant's only warns. */
export function checkPolicies({ settings }: Context, found: Snapshot): Check[] {
  const { plan } = found;
  const unread = plan.state.failures.find(({ part }) => part === "policies");
  if (unread) return [named("policies", notChecked(unread.message))];
  const refused = plan.policies.flatMap(({ source, role, conditions: [accepted] }): Check[] => {
    if (role === "none") return [];
    const result = source.namespace === settings.policyNamespace ? "fail" : "warn";
    const faults =
      accepted?.status === "True"
        ? deadLinksOf(source, settings.baseDomain, found)
        : [`is not accepted, so its targets answer 503: ${accepted?.message}`];
    return faults.map((fault) => ({ check: "policies", result, detail: `RoutePolicy ${keyOf(source)} ${fault}` }));
  });
  return refused.length > 0 ? refused : failEach("policies", [], "Every RoutePolicy is accepted");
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

/** Checks the auth services and certificates, which many hosts share. `status` checks the other steps to a host. */
export async function checkWay(context: Context, found: Snapshot): Promise<Check[]> {
  const checker = new Checker(context, found);
  const steps = (await Promise.all(found.results.map((result) => checker.sharedSteps(result)))).flat();
  const at = (wanted: string, result: Check["result"]): string[] => [
    ...new Set(
      steps
        .filter((one) => one.check === wanted && one.result === result)
        .map(({ detail, fix }) => (fix ? `${detail}. ${fix}` : detail)),
    ),
  ];
  const uncovered = at("certificate", "warn");
  const more = uncovered.length > MAX_SHOWN ? [`The same holds for ${uncovered.length - MAX_SHOWN} more hosts`] : [];
  const unknown = at("auth-service", "not-checked").map((detail) => named("auth-services", notChecked(detail)));
  const dead = at("auth-service", "fail");
  return [
    ...(dead.length === 0 && unknown.length > 0
      ? unknown
      : failEach("auth-services", dead, "Each that is in use answers")),
    ...(uncovered.length > 0
      ? [...uncovered.slice(0, MAX_SHOWN), ...more].map((detail) => named("certificates", warn(detail)))
      : [named("certificates", await certificatesVerdict(context, found))]),
  ];
}

async function certificatesVerdict(context: Context, { replicas }: Snapshot): Promise<Verdict> {
  const butCustom = context.settings.acmeEmail ? " for which Caddy orders no certificate" : "";
  if ((await mountedCertificates(context)).length > 0) return ok(`The TLS Secrets cover every host${butCustom}`);
  return replicas.some(({ caddyState }) => caddyState?.proxy.tls === false)
    ? ok("Caddy serves plain HTTP")
    : notChecked("There is no TLS Secret to read. caddy-router status NAME asks Caddy for one host's certificate");
}

export function checkOwners({ settings }: Context, { results }: Snapshot): Check[] {
  const closed = results.flatMap((result) =>
    uncheckedHostsOf(result).map((host) => `${host} (${keyOf(result.deployment)})`),
  );
  if (closed.length === 0) return [named("owners", ok("No host is closed for want of a policy that checks its owner"))];
  const fix = settings.policyNamespace
    ? "Apply a RoutePolicy with auth.forward.ownership"
    : "Apply a RoutePolicy with auth.forward.ownership, and set POLICY_NAMESPACE if it is in another namespace";
  const heading = `No RoutePolicy checks the owner or the shares of these hosts, which closes them. ${fix}:`;
  return [named("owners", fail([heading, ...closed].join("\n")))];
}

export function checkServices(_: Context, { results }: Snapshot): Check[] {
  const refused = results.flatMap(({ hosts }) =>
    hosts.flatMap(({ claim, refusal }) =>
      refusal?.reason === "ServiceRefused" ? `${claim.host}: ${refusal.message}` : [],
    ),
  );
  const heading = "These hosts in service mode have no route:";
  return refused.length > 0 ? [named("services", warn([heading, ...refused].join("\n")))] : [];
}

export function checkShares(_: Context, { results }: Snapshot): Check[] {
  const voided = results.flatMap((result) =>
    refusalsOf(result)
      .filter(voidsShares)
      .map(({ message }) => `${keyOf(result.deployment)}: ${message}`),
  );
  const heading = "Only the owner gets into these Deployments, since their shares are void:";
  return [named("shares", voided.length > 0 ? warn([heading, ...voided].join("\n")) : ok("None is ambiguous"))];
}

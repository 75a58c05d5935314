import { annotation, READ, tooLong, WRITTEN } from "../model/annotations.ts";
import { isHost, isUnder, type PortRef, parseBoolean, parsePort, splitList, tidyHost } from "../model/names.ts";
import { olderFirst, type Rules, type Workload } from "../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import { labelValue, selects } from "../model/selector.ts";
import { sha256 } from "../runtime/hash.ts";
import { type Routes, routeId } from "./route.ts";
import { notEnabled } from "./statefulsets.ts";

const MAX_HOSTS = 20;

/** A workload's request for a host. It follows from metadata alone, so a stopped workload keeps its hosts. */
export interface Claim {
  id: string;
  host: string;
  workload: Workload;
  main: boolean;
  /** Absent for the main port. */
  port?: PortRef;
  /** Set on a login workload's claims. They beat all others, since everyone's sign-in depends on them. */
  login?: boolean;
}

interface Claims {
  /** The main claim first; none when the workload as a whole is refused. */
  claims: Claim[];
  refusals: Refusal[];
}

/** The one place where a tie between two claims on a host is broken. */
export function strongerFirst(a: Claim, b: Claim, served: Routes): number {
  const isServed = ({ id, host }: Claim): boolean => served.get(id)?.host === host;
  const mustYield = (one: Claim, other: Claim): number =>
    Number(one.workload.kind === "StatefulSet" && isServed(other));
  const tenureOf = (claim: Claim): number => (isServed(claim) ? 2 : Number(wasPublished(claim)));
  const byAge = olderFirst(a.workload, b.workload);
  // A StatefulSet may ask for its host long after it was created, so its age does not show that it came first.
  const ageMisleads = (byAge <= 0 ? a : b).workload.kind === "StatefulSet";
  return (
    Number(b.login ?? false) - Number(a.login ?? false) ||
    mustYield(a, b) - mustYield(b, a) ||
    Number(b.main) - Number(a.main) ||
    (ageMisleads ? tenureOf(b) - tenureOf(a) : 0) ||
    byAge
  );
}

/** Whether its status shows that it has had a host. That outlasts an empty Caddy, and a time without a Pod. */
function wasPublished({ workload: { annotations } }: Claim): boolean {
  const hasNoHost = ["HostConflict", "NotEnabled"].includes(annotations[WRITTEN.reason] ?? "");
  return WRITTEN.url in annotations || (WRITTEN.syncedAt in annotations && !hasNoHost);
}

/** `loginHosts` are the hosts of the `signInURL`s in POLICY_NAMESPACE whose auth Service selects this workload. */
export function claimsOf(workload: Workload, rules: Rules, loginHosts: readonly string[] = []): Claims {
  // A login host under BASE_DOMAIN replaces the templated host, so that changing HOST_TEMPLATE does not move it.
  const loginHost = customHosts(workload).find((one) => loginHosts.includes(one) && isUnder(one, rules.baseDomain));
  const host = exclusion(workload, rules) ?? loginHost ?? templatedHost(workload, "", rules);
  const optsOut = optOut(workload);
  if (isRefusal(host)) return { claims: [], refusals: [host.reason === "InvalidHost" ? (optsOut ?? host) : host] };

  const result: Claims = { claims: [{ id: routeId(workload), host, workload, main: true }], refusals: [] };
  for (const further of optsOut ? [] : furtherClaims(workload, host, rules)) {
    if (isRefusal(further)) result.refusals.push(further);
    else if (!result.claims.some((claim) => claim.host === further.host)) result.claims.push(further);
  }
  if (!result.claims.some((claim) => loginHosts.includes(claim.host))) return result;
  // A workload that loses its main host loses its other hosts too, so the main claim also gets the login's rank.
  const claims = result.claims.map((claim) => ({ ...claim, login: claim.main || loginHosts.includes(claim.host) }));
  return { ...result, claims };
}

/** Whether the settings select this workload. The caller checks its namespace. */
export const isSelected = ({ infrastructure, labels }: Workload, { labelSelector }: Rules): boolean =>
  !infrastructure && selects(labelSelector, labels);

function exclusion(workload: Workload, rules: Rules): Refusal | undefined {
  if (!selects(rules.labelSelector, workload.labels)) {
    return refuse("NotSelected", "The workload does not match LABEL_SELECTOR.");
  }
  return workload.deleting && !workload.infrastructure
    ? refuse("Deleting", "The workload is being deleted.")
    : notEnabled(workload);
}

/**
 * Why a workload wants no route. A Deployment still claims its main host: otherwise it could wait until a younger one
 * had the host, and then take it by changing its mind.
 */
export function optOut(workload: Workload): Refusal | undefined {
  if (workload.infrastructure) return refuse("Infrastructure", "The workload belongs to Knative or to Caddy.");
  if (workload.statefulSet) return notEnabled(workload);
  if (parseBoolean(annotation(workload, "enabled") ?? "") === false) {
    return refuse("Disabled", `The workload opts out with ${READ.enabled}.`);
  }
  return undefined;
}

export function templatedHost(workload: Workload, suffix: string, rules: Rules): string | Refusal {
  const name = (rules.hostLabel && labelValue(workload.labels, rules.hostLabel)) || workload.name;
  const { template = "" } = rules.hostTemplate.find(({ namespaces }) => namespaces.test(workload.namespace)) ?? {};
  const host = template
    .replaceAll("{name}", name.replace(/[._]/g, "-") + suffix)
    .replaceAll("{namespace}", workload.namespace)
    .replaceAll("{domain}", rules.baseDomain)
    .toLowerCase()
    .replace(/[a-z0-9-]{64,}/g, shortenedLabel);
  return isHost(host) ? host : invalidHost(host);
}

/** A DNS label has 63 characters at most. A longer text ends in a hash of itself, which must never change, since it is in URLs. */
export const shortenedLabel = (text: string): string =>
  text.length <= 63 ? text : `${text.slice(0, 54)}-${sha256(text, "hex").slice(0, 8)}`;

const invalidHost = (host: string): Refusal =>
  refuse(
    "InvalidHost",
    `${quote(host)} is not a valid DNS name, whose labels have 1 to 63 letters, digits or hyphens.`,
  );

export const customHosts = (workload: Workload): string[] =>
  splitList(annotation(workload, "hosts") ?? "").map(tidyHost);

function furtherClaims(workload: Workload, mainHost: string, rules: Rules): Array<Claim | Refusal> {
  const overLimit = tooLong(workload, "ports", "hosts");
  if (overLimit) return [overLimit];
  const ports = splitList(annotation(workload, "ports") ?? "");
  const hosts = customHosts(workload).filter((host) => host !== mainHost);
  const count = 1 + ports.length + hosts.length;
  if (count > MAX_HOSTS) {
    return [refuse("TooManyHosts", `The workload asks for ${count} hosts, and the limit is ${MAX_HOSTS}.`)];
  }
  return [
    ...ports.map((text) => portClaim(workload, text, rules)),
    ...hosts.map((host) => customClaim(workload, host, rules)),
  ];
}

function portClaim(workload: Workload, text: string, rules: Rules): Claim | Refusal {
  const port = parsePort(text);
  if (port === undefined) return refuse("InvalidPort", `${quote(text)} in ${READ.ports} is not a port.`);
  const host = templatedHost(workload, `-${port}`, rules);
  return isRefusal(host) ? host : { id: `${routeId(workload)}:${port}`, host, workload, main: false, port };
}

function customClaim(workload: Workload, host: string, rules: Rules): Claim | Refusal {
  if (!isHost(host)) return invalidHost(host);
  if (isUnder(host, rules.baseDomain)) {
    return refuse("HostNotAllowed", `${host} is under BASE_DOMAIN, where hosts follow from names alone.`);
  }
  if (
    !rules.allowedDomains.some(({ namespace, domain }) => namespace === workload.namespace && isUnder(host, domain))
  ) {
    return refuse("HostNotAllowed", `${host} is under none of the ALLOWED_DOMAINS of namespace ${workload.namespace}.`);
  }
  return { id: `${routeId(workload)}:${host}`, host, workload, main: false };
}

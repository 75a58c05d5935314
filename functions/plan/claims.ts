import { annotation, READ } from "./annotations.ts";
import { type Claimant, olderFirst, type Rules } from "./model.ts";
import { isHost, isUnder, type PortRef, parseBoolean, parsePort, splitList, tidyHost } from "./names.ts";
import { isRefusal, quote, type Refusal, refuse } from "./reasons.ts";
import { labelValue, selects } from "./selector.ts";
import { routeId } from "./table.ts";

export const MAX_HOSTS = 20;

/** A Deployment's title to a host. It follows from metadata alone, so a stopped Deployment keeps it. */
export interface Claim {
  id: string;
  host: string;
  claimant: Claimant;
  main: boolean;
  /** Absent for the main port. */
  port?: PortRef;
}

export interface Claims {
  /** The main claim first; none when the Deployment as a whole is refused. */
  claims: Claim[];
  refusals: Refusal[];
}

/** The one place where a tie between two claims on a host is broken. */
export const strongerFirst = (a: Claim, b: Claim): number =>
  Number(b.main) - Number(a.main) || olderFirst(a.claimant, b.claimant);

export function claimsOf(claimant: Claimant, rules: Rules): Claims {
  const host = exclusion(claimant, rules) ?? templatedHost(claimant, "", rules);
  const abstains = abstention(claimant);
  if (isRefusal(host)) return { claims: [], refusals: [host.reason === "InvalidHost" ? (abstains ?? host) : host] };

  const result: Claims = { claims: [{ id: routeId(claimant), host, claimant, main: true }], refusals: [] };
  for (const further of abstains ? [] : furtherClaims(claimant, rules)) {
    if (isRefusal(further)) result.refusals.push(further);
    else if (!result.claims.some((claim) => claim.host === further.host)) result.claims.push(further);
  }
  return result;
}

function exclusion(claimant: Claimant, rules: Rules): Refusal | undefined {
  if (!selects(rules.labelSelector, claimant.labels)) {
    return refuse("NotSelected", "The Deployment does not match LABEL_SELECTOR.");
  }
  return claimant.deleting && !claimant.infrastructure
    ? refuse("Deleting", "The Deployment is being deleted.")
    : undefined;
}

/**
 * Why a Deployment wants no route. It still claims its main host: otherwise it could wait until a younger one
 * had the host, and then take it by changing its mind.
 */
export function abstention(claimant: Claimant): Refusal | undefined {
  if (claimant.infrastructure) return refuse("Infrastructure", "The Deployment belongs to Knative or to Caddy.");
  if (parseBoolean(annotation(claimant, "enabled") ?? "") === false) {
    return refuse("Disabled", `The Deployment opts out with ${READ.enabled}.`);
  }
  return undefined;
}

function templatedHost(claimant: Claimant, suffix: string, rules: Rules): string | Refusal {
  const name = (rules.hostLabel && labelValue(claimant.labels, rules.hostLabel)) || claimant.name;
  const host = rules.hostTemplate
    .replaceAll("{name}", name.replace(/[._]/g, "-") + suffix)
    .replaceAll("{namespace}", claimant.namespace)
    .replaceAll("{domain}", rules.baseDomain)
    .toLowerCase();
  return isHost(host) ? host : invalidHost(host);
}

const invalidHost = (host: string): Refusal =>
  refuse(
    "InvalidHost",
    `${quote(host)} is not a valid DNS name, whose labels have 1 to 63 letters, digits or hyphens.`,
  );

function furtherClaims(claimant: Claimant, rules: Rules): Array<Claim | Refusal> {
  const ports = splitList(annotation(claimant, "ports") ?? "");
  const hosts = splitList(annotation(claimant, "hosts") ?? "");
  const count = 1 + ports.length + hosts.length;
  if (count > MAX_HOSTS) {
    return [refuse("TooManyHosts", `The Deployment asks for ${count} hosts, and the limit is ${MAX_HOSTS}.`)];
  }
  return [
    ...ports.map((text) => portClaim(claimant, text, rules)),
    ...hosts.map((text) => customClaim(claimant, tidyHost(text), rules)),
  ];
}

function portClaim(claimant: Claimant, text: string, rules: Rules): Claim | Refusal {
  const port = parsePort(text);
  if (port === undefined) return refuse("InvalidPort", `${quote(text)} in ${READ.ports} is not a port.`);
  const host = templatedHost(claimant, `-${port}`, rules);
  return isRefusal(host) ? host : { id: `${routeId(claimant)}:${port}`, host, claimant, main: false, port };
}

function customClaim(claimant: Claimant, host: string, rules: Rules): Claim | Refusal {
  if (!isHost(host)) return invalidHost(host);
  if (isUnder(host, rules.baseDomain)) {
    return refuse("HostNotAllowed", `${host} is under BASE_DOMAIN, where hosts follow from names alone.`);
  }
  if (
    !rules.allowedDomains.some(({ namespace, domain }) => namespace === claimant.namespace && isUnder(host, domain))
  ) {
    return refuse("HostNotAllowed", `${host} is under none of the ALLOWED_DOMAINS of namespace ${claimant.namespace}.`);
  }
  return { id: `${routeId(claimant)}:${host}`, host, claimant, main: false };
}

import { annotation, READ, tooLong } from "../model/annotations.ts";
import { isHost, isUnder, type PortRef, parseBoolean, parsePort, splitList, tidyHost } from "../model/names.ts";
import { type Deployment, olderFirst, type Rules } from "../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import { labelValue, selects } from "../model/selector.ts";
import { routeId } from "./route.ts";

const MAX_HOSTS = 20;

/** A Deployment's request for a host. It follows from metadata alone, so a stopped Deployment keeps its hosts. */
export interface Claim {
  id: string;
  host: string;
  deployment: Deployment;
  main: boolean;
  /** Absent for the main port. */
  port?: PortRef;
  /** Set on a login Deployment's claims. They beat all others, since everyone's sign-in depends on them. */
  login?: boolean;
}

interface Claims {
  /** The main claim first; none when the Deployment as a whole is refused. */
  claims: Claim[];
  refusals: Refusal[];
}

/** The one place where a tie between two claims on a host is broken. */
export const strongerFirst = (a: Claim, b: Claim): number =>
  Number(b.login ?? false) - Number(a.login ?? false) ||
  Number(b.main) - Number(a.main) ||
  olderFirst(a.deployment, b.deployment);

/** `loginHosts` are the hosts of the `signInURL`s in POLICY_NAMESPACE whose auth Service selects this Deployment. */
export function claimsOf(deployment: Deployment, rules: Rules, loginHosts: readonly string[] = []): Claims {
  // A login host under BASE_DOMAIN replaces the templated host, so that changing HOST_TEMPLATE does not move it.
  const loginHost = customHosts(deployment).find((one) => loginHosts.includes(one) && isUnder(one, rules.baseDomain));
  const host = exclusion(deployment, rules) ?? loginHost ?? templatedHost(deployment, "", rules);
  const optsOut = optOut(deployment);
  if (isRefusal(host)) return { claims: [], refusals: [host.reason === "InvalidHost" ? (optsOut ?? host) : host] };

  const result: Claims = { claims: [{ id: routeId(deployment), host, deployment, main: true }], refusals: [] };
  for (const further of optsOut ? [] : furtherClaims(deployment, host, rules)) {
    if (isRefusal(further)) result.refusals.push(further);
    else if (!result.claims.some((claim) => claim.host === further.host)) result.claims.push(further);
  }
  if (!result.claims.some((claim) => loginHosts.includes(claim.host))) return result;
  // A Deployment that loses its main host loses its other hosts too, so the main claim also gets the login's rank.
  const claims = result.claims.map((claim) => ({ ...claim, login: claim.main || loginHosts.includes(claim.host) }));
  return { ...result, claims };
}

/** Whether the settings select this Deployment. The caller checks its namespace. */
export const isSelected = ({ infrastructure, labels }: Deployment, { labelSelector }: Rules): boolean =>
  !infrastructure && selects(labelSelector, labels);

function exclusion(deployment: Deployment, rules: Rules): Refusal | undefined {
  if (!selects(rules.labelSelector, deployment.labels)) {
    return refuse("NotSelected", "The Deployment does not match LABEL_SELECTOR.");
  }
  return deployment.deleting && !deployment.infrastructure
    ? refuse("Deleting", "The Deployment is being deleted.")
    : undefined;
}

/**
 * Why a Deployment wants no route. It still claims its main host: otherwise it could wait until a younger one
 * had the host, and then take it by changing its mind.
 */
export function optOut(deployment: Deployment): Refusal | undefined {
  if (deployment.infrastructure) return refuse("Infrastructure", "The Deployment belongs to Knative or to Caddy.");
  if (parseBoolean(annotation(deployment, "enabled") ?? "") === false) {
    return refuse("Disabled", `The Deployment opts out with ${READ.enabled}.`);
  }
  return undefined;
}

export function templatedHost(deployment: Deployment, suffix: string, rules: Rules): string | Refusal {
  const name = (rules.hostLabel && labelValue(deployment.labels, rules.hostLabel)) || deployment.name;
  const host = rules.hostTemplate
    .replaceAll("{name}", name.replace(/[._]/g, "-") + suffix)
    .replaceAll("{namespace}", deployment.namespace)
    .replaceAll("{domain}", rules.baseDomain)
    .toLowerCase();
  return isHost(host) ? host : invalidHost(host);
}

const invalidHost = (host: string): Refusal =>
  refuse(
    "InvalidHost",
    `${quote(host)} is not a valid DNS name, whose labels have 1 to 63 letters, digits or hyphens.`,
  );

export const customHosts = (deployment: Deployment): string[] =>
  splitList(annotation(deployment, "hosts") ?? "").map(tidyHost);

function furtherClaims(deployment: Deployment, mainHost: string, rules: Rules): Array<Claim | Refusal> {
  const overLimit = tooLong(deployment, "ports", "hosts");
  if (overLimit) return [overLimit];
  const ports = splitList(annotation(deployment, "ports") ?? "");
  const hosts = customHosts(deployment).filter((host) => host !== mainHost);
  const count = 1 + ports.length + hosts.length;
  if (count > MAX_HOSTS) {
    return [refuse("TooManyHosts", `The Deployment asks for ${count} hosts, and the limit is ${MAX_HOSTS}.`)];
  }
  return [
    ...ports.map((text) => portClaim(deployment, text, rules)),
    ...hosts.map((host) => customClaim(deployment, host, rules)),
  ];
}

function portClaim(deployment: Deployment, text: string, rules: Rules): Claim | Refusal {
  const port = parsePort(text);
  if (port === undefined) return refuse("InvalidPort", `${quote(text)} in ${READ.ports} is not a port.`);
  const host = templatedHost(deployment, `-${port}`, rules);
  return isRefusal(host) ? host : { id: `${routeId(deployment)}:${port}`, host, deployment, main: false, port };
}

function customClaim(deployment: Deployment, host: string, rules: Rules): Claim | Refusal {
  if (!isHost(host)) return invalidHost(host);
  if (isUnder(host, rules.baseDomain)) {
    return refuse("HostNotAllowed", `${host} is under BASE_DOMAIN, where hosts follow from names alone.`);
  }
  if (
    !rules.allowedDomains.some(({ namespace, domain }) => namespace === deployment.namespace && isUnder(host, domain))
  ) {
    return refuse(
      "HostNotAllowed",
      `${host} is under none of the ALLOWED_DOMAINS of namespace ${deployment.namespace}.`,
    );
  }
  return { id: `${routeId(deployment)}:${host}`, host, deployment, main: false };
}

import { type Refusal, refuse } from "./reasons.ts";

/** What the operator's own Caddy config leaves to us. */
export interface OperatorHosts {
  /** Hosts that the operator's routes name exactly. */
  reserved: ReadonlySet<string>;
  /** Those of them, such as `whoami.{env.DOMAIN}`, whose value only Caddy knows. */
  withPlaceholders: readonly string[];
  /** One entry per way into our route: the host patterns of each matcher that a request passes on that way. */
  entrances: ReadonlyArray<ReadonlyArray<readonly string[]>>;
}

export const NO_OPERATOR_HOSTS: OperatorHosts = { reserved: new Set(), withPlaceholders: [], entrances: [[]] };

/** As in Caddy, `*` stands for one label. A placeholder's value is unknown here, so it may match. */
function matches(pattern: string, host: string): boolean {
  if (pattern.includes("{")) return true;
  const [wanted, labels] = [pattern.split("."), host.split(".")];
  return wanted.length === labels.length && wanted.every((label, index) => label === "*" || label === labels[index]);
}

/** One that starts with a placeholder could be any host. Our route yields to it as each request comes instead. */
function mayStandFor(pattern: string, host: string): boolean {
  const [first = "", ...parts] = pattern.split(/\{[^}]*\}/);
  return first.includes(".") && host.startsWith(first) && host.endsWith(parts.at(-1) ?? "");
}

export function operatorRefusal(
  host: string,
  { reserved, withPlaceholders, entrances }: OperatorHosts,
): Refusal | undefined {
  if (reserved.has(host)) return refuse("HostReserved", `${host} is served by Caddy's own config.`);
  const pattern = withPlaceholders.find((one) => mayStandFor(one, host));
  if (pattern) return refuse("HostReserved", `${host} may be ${pattern} in Caddy's own config.`);
  const admits = (patterns: readonly string[]): boolean => patterns.some((pattern) => matches(pattern, host));
  if (entrances.some((matchers) => matchers.every(admits))) return undefined;
  return refuse("HostNotCovered", `No Caddy site that invokes caddy-router covers ${host}.`);
}

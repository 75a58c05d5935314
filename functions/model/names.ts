/** Validates and parses what users type: hosts, names, lists, booleans, durations and ports. */

import { domainToASCII } from "node:url";
import { referenceOf } from "./objects.ts";

const MAX_HOST_LENGTH = 253;
const LABEL = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?";
const DNS_LABEL = new RegExp(`^${LABEL}$`);
const DNS_NAME = new RegExp(`^${LABEL}(?:\\.${LABEL})*$`);

export const isDnsLabel = (text: string): boolean => DNS_LABEL.test(text);

/** The allow-list for hosts: no wildcard and no placeholder passes. Caddy rejects a config with bad punycode. */
export const isHost = (text: string): boolean =>
  text.length <= MAX_HOST_LENGTH && DNS_NAME.test(text) && (!text.includes("xn--") || domainToASCII(text) === text);

export const isObjectName = (text: string): boolean => /^[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?$/.test(text);

/** Reads `NAME` or `KIND/NAME`, with kubectl's spellings of the kinds, into what `referenceOf` gives. */
export function parseReference(text: string): string | undefined {
  const [, isStatefulSet, name = ""] =
    /^(?:(statefulsets?|sts)\/|(?:deployments?|deploy)\/)?(.*)$/.exec(text.toLowerCase()) ?? [];
  return isObjectName(name) ? referenceOf({ kind: isStatefulSet && "StatefulSet", name }) : undefined;
}

export const isUnder = (host: string, domain: string): boolean => host === domain || host.endsWith(`.${domain}`);

/** Reads a host as people type it: with capitals, a scheme, a trailing slash or dot, or in Unicode. */
export function tidyHost(text: string): string {
  const host = text
    .trim()
    .toLowerCase()
    .replace(/^https?:\/\//, "")
    .replace(/\.?\/?$/, "");
  // Check the length first, since punycode conversion takes quadratic time.
  const isUnicode = host.length <= MAX_HOST_LENGTH && /^[\p{L}\p{M}\d.-]+$/u.test(host) && /[^ -~]/.test(host);
  return isUnicode ? domainToASCII(host) || host : host;
}

export const splitList = (text: string): string[] => [...new Set(text.split(/[\s,;]+/).filter(Boolean))];

export function parseBoolean(text: string): boolean | undefined {
  const word = text.trim().toLowerCase();
  if (["true", "yes", "on", "1"].includes(word)) return true;
  return ["false", "no", "off", "0"].includes(word) ? false : undefined;
}

const SECONDS: Record<string, number> = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400 };

/** The length of a valid duration, such as `1h 30m`. */
export const secondsIn = (duration: string): number =>
  [...duration.toLowerCase().matchAll(/([\d.]+) *([a-z]+)/g)].reduce(
    (sum, [, amount, unit = ""]) => sum + Number(amount) * (SECONDS[unit] ?? 0),
    0,
  );

const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d:?\d\d))?$/;

/** Reads a time with a zone, or a date, which means the end of that day in UTC. */
export function parseTime(text: string): number | undefined {
  const [, date, time = "24:00", zone = "Z"] = TIME.exec(text.trim().toUpperCase()) ?? [];
  const parsed = Date.parse(`${date}T${time}${zone.replace("UTC", "Z")}`);
  // Date.parse would take the 31st of February for a day in March.
  return Number.isNaN(parsed) || !new Date(`${date}`).toISOString().startsWith(`${date}`) ? undefined : parsed;
}

/** A port's number, or its name. */
export type PortRef = number | string;

export function parsePort(text: string): PortRef | undefined {
  const word = text.trim().toLowerCase();
  if (/^\d+$/.test(word)) return Number(word) >= 1 && Number(word) <= 65535 ? Number(word) : undefined;
  return isDnsLabel(word) ? word : undefined;
}

/** The size of a valid quantity, such as `100Mi` or `2G`. */
export function bytesIn(quantity: string): number {
  const [, amount, unit = "", binary] = /^([\d.]+) *([kmgt])?(i)?/.exec(quantity.toLowerCase()) ?? [];
  return Math.floor(Number(amount) * (binary ? 1024 : 1000) ** (unit ? "kmgt".indexOf(unit) + 1 : 0));
}

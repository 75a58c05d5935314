/** The parsers for the values of settings. */

import { isIP } from "node:net";
import { isDnsLabel, isHost, parseBoolean, parsePort, secondsIn, splitList, tidyHost } from "../model/names.ts";
import { ALL, type Rules } from "../model/objects.ts";
import { isSchedule } from "../model/ping.ts";
import { quote } from "../model/reasons.ts";
import { isLabelKey } from "../model/selector.ts";

/** Reads a setting's trimmed text as people type it, or throws the cause. */
export type Parser<T> = (text: string) => T;

export function wrong(text: string, expected: string): never {
  throw new Error(`${quote(text)} is not ${expected}`);
}

export const anyText: Parser<string> = (text) => text;

export const boolean: Parser<boolean> = (text) => parseBoolean(text) ?? wrong(text, "true or false");

export const oneOf =
  <T extends string>(...words: T[]): Parser<T> =>
  (text) =>
    words.find((word) => word === text.toLowerCase()) ?? wrong(text, `one of ${words.join(", ")}`);

export const matching =
  (pattern: RegExp, expected: string): Parser<string> =>
  (text) =>
    pattern.test(text) ? text : wrong(text, expected);

export const port: Parser<number> = (text) => {
  const parsed = parsePort(text);
  return typeof parsed === "number" ? parsed : wrong(text, "a port from 1 to 65535");
};

export const domain: Parser<string> = (text) => {
  const host = tidyHost(text).replace(/^\*?\./, "");
  return isHost(host) ? host : wrong(text, "a domain such as example.com");
};

export const dnsLabel: Parser<string> = (text) =>
  isDnsLabel(text.toLowerCase()) ? text.toLowerCase() : wrong(text, "a name of up to 63 letters, digits and hyphens");

export const namespaces: Parser<string[]> = (text) => {
  const names = splitList(text.toLowerCase());
  if (names.length === 0 || (names.includes(ALL) && names.length > 1)) wrong(text, "either a list of namespaces or *");
  return names.includes(ALL) ? [ALL] : names.map(dnsLabel).sort();
};

export const labelKey: Parser<string> = (text) => (isLabelKey(text) ? text : wrong(text, "a label's key"));

export const DEFAULT_HOST_TEMPLATE = "{name}.{domain}";

/** A list of `[NAMESPACES=]TEMPLATE`, where a `*` in NAMESPACES stands for any text. */
export const hostTemplate: Parser<Rules["hostTemplate"]> = (text) => {
  const entries = text.split(/[,;\n]/).filter((entry) => entry.trim());
  const parsed = entries.map((entry) => {
    const [, pattern = ALL, typed = ""] = /^(?:(.*)=)?(.*)$/.exec(entry.replace(/\s/g, "").toLowerCase()) ?? [];
    const template = tidyHost(typed);
    if (!/^[a-z0-9*-]+$/.test(pattern)) wrong(pattern, "a namespace, or a pattern such as pr-*");
    if (!template.includes("{name}") || !isHost(template.replace(/\{(name|namespace|domain)\}/g, "x")))
      wrong(entry.trim(), "a host with {name}, and perhaps {namespace} and {domain}");
    return { pattern, template };
  });
  const forAll = parsed.findIndex(({ pattern }) => pattern === ALL);
  const unreachable = forAll >= 0 && entries[forAll + 1];
  if (unreachable)
    throw new Error(`${quote(unreachable.trim())} would never apply. Put the template for all namespaces last`);
  if (forAll < 0) parsed.push({ pattern: ALL, template: DEFAULT_HOST_TEMPLATE });
  return parsed.map(({ pattern, template }) => ({
    namespaces: new RegExp(`^${pattern.replaceAll("*", ".*")}$`),
    template,
  }));
};

export const allowedDomains: Parser<Array<{ namespace: string; domain: string }>> = (text) =>
  splitList(text.replace(/\s*=\s*/g, "=")).map((pair) => {
    const [left, right, extra] = pair.split("=");
    if (!left || !right || extra !== undefined) wrong(pair, "a namespace=domain pair");
    if (!domain(right).includes(".")) throw new Error(`${quote(pair)} would give a whole top-level domain away`);
    return { namespace: dnsLabel(left), domain: domain(right) };
  });

export const adminUrls: Parser<string[]> = (text) => {
  // Neither message quotes what may be a password.
  if (text.includes("@")) throw new Error("must hold no credentials; use CADDY_ADMIN_TOKEN");
  const urls = splitList(text).map((entry) => {
    const full = entry.includes("://") ? entry : `http://${entry}`;
    if (!/^https?:\/\/[^?#]+$/i.test(full) || !URL.canParse(full))
      wrong(entry.replace(/[?#].*/, "?…"), "an http or https URL");
    return new URL(full).href.replace(/\/+$/, "");
  });
  return urls.length > 0 ? [...new Set(urls)] : wrong(text, "a list of URLs");
};

export const functionUrl: Parser<string> = (text) => {
  const host = /^(?:http:\/\/)?([a-z0-9.-]+?|\[[\da-f:]+\])\.?(?::(\d+))?\/*$/.exec(text.toLowerCase());
  if (!host)
    wrong(text.replace(/\/\/.*@/, "//…@"), "an http URL without a path, such as http://caddy-router.caddy-system.svc");
  return `http://${host[1]}:${port(host[2] ?? "80")}`;
};

export const token: Parser<string> = (text) => {
  if (!/^[!-~]+$/.test(text)) throw new Error("must be printable ASCII without spaces or line breaks");
  return text;
};

export const duration: Parser<string> = (text) => {
  const compact = text.replace(/\s/g, "").toLowerCase();
  return /^(0|(\d{1,5}(\.\d+)?(ms|s|m|h|d))+)$/.test(compact) ? compact : wrong(text, "a duration such as 24h or 90m");
};

export const schedule: Parser<string> = (text) => (isSchedule(text) ? text : wrong(text, "a cron schedule"));

/** In seconds. Under a minute, Caddy could close hosts while a punctual ping is still starting the function. */
export const staleAfter: Parser<number | undefined> = (text) => {
  if (/^(off|false|no|never)$/i.test(text)) return undefined;
  const seconds = /^\d/.test(text) ? secondsIn(duration(text)) : 0;
  return seconds >= 60 && seconds <= 365 * 86_400 ? seconds : wrong(text, "off, or a duration from 1m to 365d");
};

/** Accepts a port too, since func's builder sets LISTEN_ADDRESS to `[::]:8080`. */
export const listenAddress: Parser<{ host: string | undefined; port: number | undefined }> = (text) => {
  const [, bracketed, bare, digits] = isIP(text)
    ? ["", text]
    : (/^(?:\[(.+)\]|([\w.-]*))(?::(\d+))?$/.exec(text) ?? []);
  const host = bracketed ?? bare ?? wrong(text, "an address such as 127.0.0.1 or [::]:8080");
  return { host: host === "" || host === "::" ? undefined : host, port: digits ? port(digits) : undefined };
};

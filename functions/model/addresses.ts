import { BlockList, isIP } from "node:net";
import type { Rules } from "./objects.ts";
import { quote, type Refusal, refuse } from "./reasons.ts";

const familyOf = (address: string): "ipv4" | "ipv6" => (address.includes(":") ? "ipv6" : "ipv4");

function ranges(...cidrs: string[]): BlockList {
  const list = new BlockList();
  for (const [network = "", bits] of cidrs.map((cidr) => cidr.split("/"))) {
    list.addSubnet(network, Number(bits ?? (familyOf(network) === "ipv6" ? 128 : 32)), familyOf(network));
  }
  return list;
}

export const isWithin = (address: string, cidrs: readonly string[]): boolean =>
  ranges(...cidrs).check(address, familyOf(address));

const LOOPBACK = ranges("127.0.0.0/8", "::1/128");
const LINK_LOCAL_OR_UNSPECIFIED = ranges("169.254.0.0/16", "fe80::/10", "0.0.0.0/8", "::/128");

function isSafe(address: string, rules: Rules): boolean {
  if (!isIP(address) || address.includes("%")) return false;
  // A BlockList is slow, and is needed only for IPv6, which spells one address in many ways.
  const isV6 = address.includes(":");
  if (isV6 ? LINK_LOCAL_OR_UNSPECIFIED.check(address, "ipv6") : /^(0|169\.254)\./.test(address)) return false;
  return rules.allowLoopbackUpstreams || !(isV6 ? LOOPBACK.check(address, "ipv6") : address.startsWith("127."));
}

/** Refuses an address through which a tenant could make Caddy dial its own Admin API or a metadata service. */
export const unsafeAddress = (address: string, rules: Rules): Refusal | undefined =>
  isSafe(address, rules)
    ? undefined
    : refuse("UnsafeAddress", `The address ${quote(address)} is loopback, link-local, unspecified or malformed.`);

export const joinAddress = (address: string, port: number): string =>
  address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`;

export const addressOf = (upstream: string): string =>
  upstream.startsWith("[") ? upstream.slice(1, upstream.indexOf("]")) : upstream.slice(0, upstream.lastIndexOf(":"));

export function isUpstream(text: string): boolean {
  return /^[\d.:a-f[\]]+:\d{1,5}$/i.test(text) && isIP(addressOf(text)) !== 0;
}

export function isCidr(text: string): boolean {
  const [, address = "", bits = "0"] = /^([\d.:a-f]+)(?:\/(0|[1-9]\d*))?$/i.exec(text) ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128);
}

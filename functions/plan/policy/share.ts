import { READ } from "../annotations.ts";
import { type PortRef, parsePort } from "../names.ts";
import { isRefusal, quote, type Refusal, refuse } from "../reasons.ts";
import { isIdentity, MAX_NAME_LENGTH, parseIdentity } from "./identity.ts";

/** One entry of the share annotation. */
export interface Share {
  /** Absent for the main port. */
  port: PortRef | undefined;
  kind: "user" | "group" | "signed-in" | "public";
  /** Of a user or a group, with its case folded. */
  name: string;
}

const unreadable = (why: string): Refusal => refuse("InvalidAnnotation", `${READ.share} shares nothing: ${why}.`);

/** Reads `3000=group:team-a, qa@example.com, 8000=signed-in`. One entry that cannot be read voids them all. */
export function parseShares(text: string): Share[] | Refusal {
  const entries = text.split(/[,\n]/).map((entry) => entry.trim());
  const shares = entries.filter(Boolean).map(parseShare);
  return shares.find(isRefusal) ?? (shares as Share[]);
}

function parseShare(entry: string): Share | Refusal {
  const [, portText, rest = ""] = /^(?:([^=:]*)=)?(.*)$/s.exec(entry) ?? [];
  const port = portText === undefined ? undefined : parsePort(portText);
  if (portText !== undefined && port === undefined) return unreadable(`${quote(entry)} does not start with a port`);

  const { kind, name } = parseIdentity(rest);
  if (!isIdentity(name))
    return unreadable(`${quote(entry)} needs a name of 1 to ${MAX_NAME_LENGTH} printable characters`);
  if (kind) return { port, kind, name };
  if (name === "public" || name === "signed-in") return { port, kind: name, name: "" };
  // These are far more often a slip than a name, so such a name needs its prefix.
  return /[\s:;=]|^\d+$/.test(name)
    ? unreadable(`${quote(entry)} is not [PORT=] followed by NAME, user:NAME, group:NAME, signed-in or public`)
    : { port, kind: "user", name };
}

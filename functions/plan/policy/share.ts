import { annotation, READ, tooLong } from "../../model/annotations.ts";
import { type PortRef, parsePort, parseTime } from "../../model/names.ts";
import type { Workload } from "../../model/objects.ts";
import { isRefusal, quote, type Reason, type Refusal, refuse } from "../../model/reasons.ts";
import { memoizer } from "../../runtime/memoize.ts";
import { isIdentity, MAX_NAME_LENGTH, parseIdentity, QUOTED, spelledOut } from "./identity.ts";

/** One entry of the share annotation. */
export interface Share {
  /** The entry as it was written. */
  text: string;
  /** Absent for the main port. */
  port: PortRef | undefined;
  kind: "user" | "group" | "signed-in" | "public";
  /** Of a user or a group, with its case folded. */
  name: string;
  /** From this time on, the entry admits nobody. */
  until?: number;
}

export const describeShare = ({ kind, name, until }: Share): { who: string; until?: string } => ({
  who: { user: name, group: `group:${name}`, "signed-in": "anyone who is signed in", public: "anyone" }[kind],
  until: until === undefined ? undefined : new Date(until).toISOString(),
});

const VOID = `${READ.share} shares nothing`;

export const sharesNothing = (why: string, reason: Reason = "InvalidAnnotation"): Refusal =>
  refuse(reason, `${VOID}: ${why}.`);

export const voidsShares = ({ message }: Refusal): boolean => message.startsWith(VOID);

/** Matches one entry, up to a comma or a line break that is not inside a quoted name. */
const ENTRY = new RegExp(`(?:[^,\\n"]*[=:])?[ \\t]*${QUOTED}[^,\\n]*|[^,\\n]+`, "g");

const memoized = memoizer<Share[] | Refusal>();

/** Parses the share annotation, such as `qa@example.com, 3000=group:team-a`. One bad entry voids them all. */
export const sharesOf = (workload: Pick<Workload, "annotations">): readonly Share[] | Refusal =>
  annotation(workload, "share")
    ? memoized(workload, [], () => parseShares(workload))
    : (tooLong(workload, "share") ?? []);

/** When the next of its shares ends. The plan for a workload holds until then. */
export function nextEndOf(workload: Workload, now: number): number {
  const shares = sharesOf(workload);
  const ends = isRefusal(shares) ? [] : shares.map(({ until = 0 }) => until).filter((until) => until > now);
  return Math.min(...ends);
}

function parseShares(workload: Pick<Workload, "annotations">): Share[] | Refusal {
  const entries = (annotation(workload, "share")?.match(ENTRY) ?? []).map((entry) => entry.trim()).filter(Boolean);
  const shares: Share[] = [];
  for (const share of entries.map(parseShare)) {
    if (isRefusal(share)) return share;
    const lastPort = shares.at(-1)?.port;
    if (share.port === undefined && lastPort !== undefined) {
      return sharesNothing(
        `${quote(share.text)} may be meant for port ${lastPort} or for the main port. ` +
          `For the first, write ${lastPort}=${share.text}. For the main port, put it before all entries with a port`,
      );
    }
    shares.push(share);
  }
  return shares;
}

/** An `until` inside a quoted name is followed by a quote, and so does not match. */
const UNTIL = /\suntil(?![a-z])([^"]*)$/i;

function parseShare(text: string): Share | Refusal {
  const [suffix, time = ""] = UNTIL.exec(text) ?? [];
  if (!suffix) return parseLasting(text);
  const [share, until] = [parseLasting(text.slice(0, -suffix.length)), parseTime(time)];
  if (until === undefined)
    return sharesNothing(
      `${quote(text)} does not end in a date such as 2027-01-31, or a time with a zone such as 2027-01-31T18:00Z`,
    );
  return isRefusal(share) ? share : { ...share, text, until };
}

function parseLasting(text: string): Share | Refusal {
  const [, portText, rest = ""] = /^(?:([^=:"]*)=)?(.*)$/s.exec(text) ?? [];
  const port = portText === undefined ? undefined : parsePort(portText);
  if (portText !== undefined && port === undefined) return sharesNothing(`${quote(text)} does not start with a port`);

  const { kind, name, isBare, isAmbiguous } = parseIdentity(rest);
  if (!isIdentity(name))
    return sharesNothing(`${quote(text)} needs a name of 1 to ${MAX_NAME_LENGTH} printable characters`);
  if (isBare && (name === "public" || name === "signed-in")) return { text, port, kind: name, name: "" };
  // Refuse a bare number, which is far more often meant as a port than as a name.
  if (!isAmbiguous && !(isBare && /^\d+$/.test(name))) return { text, port, kind, name };
  return sharesNothing(
    `${quote(text)} is not [PORT=] followed by NAME, user:NAME, group:NAME, signed-in or public. ` +
      `Put a comma between entries, or for a single name write ${spelledOut({ kind, name })}`,
  );
}

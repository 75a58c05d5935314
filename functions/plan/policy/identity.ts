/** Parses `NAME`, `user:NAME` or `group:NAME`, as written in the owner and share annotations and a policy's `deny`. */

export const MAX_NAME_LENGTH = 256;

/** Whether an auth service could send this as a user's or a group's name. */
export const isIdentity = (name: string): boolean =>
  name.length > 0 && name.length <= MAX_NAME_LENGTH && !/[\p{Cc}\uFFFD]/u.test(name);

const SIGMAS = ["σ", "Σ", "ς"];

/**
 * A character in each of its cases, lower case first. Only letters that turn into each other count. Unicode's own
 * folding would let a name with the Kelvin sign pass for one with a k.
 */
export function casesOf(character: string): string[] {
  if (SIGMAS.includes(character)) return SIGMAS;
  const pair = [character.toLowerCase(), character.toUpperCase()] as const;
  const [lower, upper] = pair;
  const isPair = lower !== upper && lower.toUpperCase() === upper && upper.toLowerCase() === lower;
  return isPair && pair.includes(character) && [...(lower + upper)].length === 2 ? [...pair] : [character];
}

/** Names that differ only in letter case have the same folded form. */
export const foldCase = (name: string): string => [...name].map((character) => casesOf(character)[0]).join("");

export interface Identity {
  kind: "user" | "group";
  /** With its case folded. */
  name: string;
}

interface ParsedIdentity extends Identity {
  /** It has neither a prefix nor quotes, so it may be a keyword. */
  isBare: boolean;
  /** It may have been meant as several names, or with another prefix. `name` is then all of it. */
  isAmbiguous: boolean;
}

/** Inside double quotes, a name may hold anything. A quote itself is doubled. */
export const QUOTED = '"(?:[^"]|"")*"';

const IS_QUOTED = new RegExp(`^${QUOTED}$`);
const SEEMS_A_LIST = /^["'[]|[,;\n]|\s(user|group)\s*:|\s\d+=|\s[^\s@]+@/i;

export function parseIdentity(text: string): ParsedIdentity {
  const [, prefix, rest = ""] = /^(?:(user|group)\s*:)?(.*)$/is.exec(text.trim()) ?? [];
  const typed = rest.trim();
  const isQuoted = IS_QUOTED.test(typed);
  const name = isQuoted ? typed.slice(1, -1).replaceAll('""', '"') : typed;
  // In a name without a prefix, a space, `:` or `=` is far more often a mistyped prefix than part of the name.
  const seemsPrefixed = !prefix && (isQuoted ? /[:=]/ : /[\s:=]/).test(name);
  return {
    kind: prefix?.toLowerCase() === "group" ? "group" : "user",
    name: foldCase(name),
    isBare: !prefix && !isQuoted,
    isAmbiguous: seemsPrefixed || (!isQuoted && SEEMS_A_LIST.test(name)),
  };
}

/** Formats an identity in the one spelling that cannot be ambiguous, for error messages. */
export const spelledOut = ({ kind, name }: Identity): string => `${kind}:"${name.replaceAll('"', '""')}"`;

/** Whether an entry of `deny` names one user or group beyond doubt. */
export function isPlain(entry: string): boolean {
  const { kind, name, isAmbiguous } = parseIdentity(entry);
  const isUnquotedList = kind === "group" && name.includes("|") && !entry.includes('"');
  return !isAmbiguous && !isUnquotedList && isIdentity(name) && !name.startsWith("group:");
}

/** Everyone whom a `deny` entry may mean: its whole text and, if that is ambiguous, each name that could be in it. */
export function readingsOf(entry: string): Identity[] {
  const whole = parseIdentity(entry);
  if (isPlain(entry)) return [whole];
  const text = entry
    .replace(/["[\]<>]|\B'|'\B/g, "")
    // Drop a port such as `3000=`, which may have been copied from a share annotation.
    .replace(/(^|[\s,;])\d+\s*=\s*/g, "$1")
    // The prefix may be misspelt, as in `groups:a` or `group a`.
    .replace(/(^|[\s,;])(user|group)s?\s*[\s:=]\s*/gi, "$1$2:");
  const parts = [/[,;|]/, /[\s,;|]/].flatMap((mark) => text.split(mark)).map(parseIdentity);
  // In `group:a,b`, b may be a group too. In `group:cn=a,dc=org`, the second part is no group of its own.
  const groups = parts.some(({ kind }) => kind === "group") ? parts.filter(({ name }) => !name.includes("=")) : [];
  // What follows an unknown prefix, as in `email:a` or `role:a`, may be either kind.
  const afterPrefix = parts.flatMap(({ name }) => /^[a-z]+:(.+)/.exec(name)?.[1] ?? []);
  const readings: Identity[] = [
    whole,
    ...parts,
    ...afterPrefix.map((name) => ({ kind: "user", name }) as const),
    ...[...groups.map(({ name }) => name), ...afterPrefix].map((name) => ({ kind: "group", name }) as const),
  ];
  return readings.filter(({ name }) => isIdentity(name));
}

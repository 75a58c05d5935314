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
  /** Absent if the text has no prefix. */
  kind: "user" | "group" | undefined;
  /** With its case folded. */
  name: string;
}

/** Reads `NAME`, `user:NAME` or `group:NAME`. */
export function parseIdentity(text: string): Identity {
  const [, prefix, name = ""] = /^\s*(?:(user|group)\s*:)?(.*)$/is.exec(text) ?? [];
  return { kind: prefix?.toLowerCase() as Identity["kind"], name: foldCase(name.trim()) };
}

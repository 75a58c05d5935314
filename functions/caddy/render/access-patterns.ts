import { casesOf } from "../../plan/policy/identity.ts";

/** It has no brace, so Caddy finds no placeholder in it. */
function patternFor(character: string): string {
  const cases = casesOf(character);
  if (cases.length > 1) return `[${cases.join("")}]`;
  return /^[ -/:-~]$/.test(character) ? `\\x${character.charCodeAt(0).toString(16)}` : character;
}

/** The alternatives of an RE2 pattern, which match these names as plain text in any letter case. */
export const patternOf = (names: readonly string[]): string =>
  names.map((name) => [...name].map(patternFor).join("")).join("|");

/** The reverse of `patternOf`, for names whose case was folded. */
export const namesIn = (pattern: string): string[] =>
  pattern
    .split("|")
    .filter(Boolean)
    .map((name) =>
      name.replace(
        /\[(.)[^\]]*\]|\\x(..)/gu,
        (_, lower, hex) => lower ?? String.fromCharCode(Number.parseInt(hex, 16)),
      ),
    );

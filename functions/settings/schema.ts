/** How a setting is declared, and how settings are read from layers of text. */

import { messageOf } from "../runtime/errors.ts";
import type { Parser } from "./values.ts";

interface Definition<T> {
  parse: Parser<T>;
  about: string;
  /** The default, as text. */
  fallback?: string;
  required?: boolean;
  /** Its flag may be given several times, and its text then has a line for each. */
  repeatable?: boolean;
}

export const required = <T>(parse: Parser<T>, about: string): Definition<T> => ({ parse, about, required: true });
export const optional = <T>(parse: Parser<T>, about: string): Definition<T | undefined> => ({ parse, about });
export const withDefault = <T>(parse: Parser<T>, fallback: string, about: string): Definition<T> => ({
  parse,
  fallback,
  about,
});

export const repeatable = <T>(parse: Parser<T>, about: string): Definition<T> => ({
  parse,
  about,
  fallback: "",
  repeatable: true,
});

export type Schema = Record<string, Definition<unknown>>;
export type ValuesOf<S extends Schema> = { [K in keyof S]: ReturnType<S[K]["parse"]> };

/** `baseDomain` is the variable `BASE_DOMAIN` and the flag `--base-domain`. */
export const variableOf = (key: string): string => key.replace(/[A-Z]/g, "_$&").toUpperCase();
export const flagOf = (key: string): string => `--${key.replace(/[A-Z]/g, "-$&").toLowerCase()}`;

/** One source of settings, such as the flags or the environment, as text by variable name. */
export type Layer = Readonly<Record<string, string | undefined>>;

export class SettingsError extends Error {
  readonly mistakes: readonly string[];

  constructor(mistakes: readonly string[]) {
    super(mistakes.join("\n"));
    this.mistakes = mistakes;
  }
}

/** The first layer that has a value wins. A blank one counts as none. */
export const lookUp = (layers: readonly Layer[], variable: string): string | undefined =>
  layers.map((layer) => layer[variable]?.trim()).find(Boolean);

/** Parses all that it can, so that every mistake is reported at once. A wrong value is left out. */
export function parseAll<S extends Schema>(
  schema: S,
  layers: readonly Layer[],
): { values: Partial<ValuesOf<S>>; mistakes: string[] } {
  const values: Record<string, unknown> = {};
  const mistakes: string[] = [];
  for (const [key, definition] of Object.entries(schema)) {
    const text = lookUp(layers, variableOf(key)) ?? definition.fallback;
    try {
      if (text === undefined && definition.required) throw new Error(`is required (or pass ${flagOf(key)})`);
      values[key] = text === undefined ? undefined : definition.parse(text);
    } catch (error) {
      mistakes.push(`${variableOf(key)}: ${messageOf(error)}`);
    }
  }
  return { values: values as Partial<ValuesOf<S>>, mistakes };
}

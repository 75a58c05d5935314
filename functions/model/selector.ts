import type { Labels } from "./objects.ts";

interface Requirement {
  key: string;
  operator: "In" | "NotIn" | "Exists" | "DoesNotExist";
  values?: string[];
}

/** A Kubernetes label selector, in the shape of `matchExpressions`. Empty selects everything. */
export type Selector = readonly Requirement[];

const WORD = "[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?";
const KEY = `(?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/)?${WORD}`;
const PRESENCE = new RegExp(`^(!?)\\s*(${KEY})$`);
const EQUALITY = new RegExp(`^(${KEY})\\s*(==|!=|=)\\s*(${WORD})?$`);
const MEMBERSHIP = new RegExp(
  `^(${KEY})\\s+([Ii][Nn]|[Nn][Oo][Tt][Ii][Nn])\\s*\\(\\s*(${WORD}(?:\\s*,\\s*${WORD})*)\\s*\\)$`,
);

export const isLabelKey = (text: string): boolean => new RegExp(`^${KEY}$`).test(text);

function parseRequirement(term: string): Requirement {
  const [, negated, present] = PRESENCE.exec(term) ?? [];
  if (present) return { key: present, operator: negated ? "DoesNotExist" : "Exists" };
  const [, key, operator = "", values = ""] = EQUALITY.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  if (!key) throw new Error(`"${term}" is not a label requirement such as app=web, !canary or tier in (a,b)`);
  return {
    key,
    operator: ["!=", "notin"].includes(operator.toLowerCase()) ? "NotIn" : "In",
    values: values.split(",").map((value) => value.trim()),
  };
}

export const parseSelector = (text: string): Selector =>
  text
    .split(/,(?![^(]*\))/)
    .map((term) => term.trim())
    .filter(Boolean)
    .map(parseRequirement);

function formatRequirement({ key, operator, values = [] }: Requirement): string {
  if (operator === "Exists") return key;
  if (operator === "DoesNotExist") return `!${key}`;
  if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values[0]}`;
  return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
}

export const formatSelector = (selector: Selector): string => selector.map(formatRequirement).join(",");

/** The selector, as text, for objects that have all these labels. */
export const formatLabels = (labels: Labels): string =>
  formatSelector(Object.entries(labels).map(([key, value]) => ({ key, operator: "In", values: [value] })));

export const labelValue = (labels: Labels, key: string): string | undefined =>
  Object.hasOwn(labels, key) ? labels[key] : undefined;

export const selects = (selector: Selector, labels: Labels): boolean =>
  selector.every(({ key, operator, values }) => {
    const value = labelValue(labels, key);
    const found = value !== undefined && (values?.includes(value) ?? true);
    return found === (operator === "In" || operator === "Exists");
  });

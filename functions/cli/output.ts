import { stripVTControlCharacters, styleText } from "node:util";

export type Format = "table" | "json";

const COLOURS = { good: "green", doubtful: "yellow", bad: "red" } as const;

export const paint = (tone: keyof typeof COLOURS, text: string): string =>
  process.stdout.isTTY && !process.env.NO_COLOR ? styleText(COLOURS[tone], text) : text;

export function table(rows: ReadonlyArray<readonly string[]>): string {
  const width = (cell = ""): number => stripVTControlCharacters(cell).length;
  const widths = (rows[0] ?? []).map((_, column) => rows.reduce((most, row) => Math.max(most, width(row[column])), 0));
  const line = (row: readonly string[]): string =>
    row
      .map((cell, column) => cell + " ".repeat((widths[column] ?? 0) - width(cell)))
      .join("   ")
      .trimEnd();
  return rows.map(line).join("\n");
}

/** What a command has to say. Any error makes the exit code 1. */
export interface Printout {
  json: object;
  text: string;
  errors: readonly string[];
}

export function print({ json, text, errors }: Printout, format: Format): void {
  const body = format === "json" ? JSON.stringify(json, null, 2) : text;
  if (body) process.stdout.write(`${body}\n`);
  for (const error of errors) process.stderr.write(`error: ${error}\n`);
  process.exitCode = errors.length > 0 ? 1 : 0;
}

/** The result of one check of `doctor` or `status`. */
export interface Verdict {
  /** What could not be checked is never `ok`. */
  result: "ok" | "warn" | "fail" | "not-checked";
  detail: string;
  /** The command to run, or what to change. */
  fix?: string;
}

export interface Check extends Verdict {
  check: string;
}

export const ok = (detail: string): Verdict => ({ result: "ok", detail });
export const warn = (detail: string, fix?: string): Verdict => ({ result: "warn", detail, fix });
export const fail = (detail: string, fix?: string): Verdict => ({ result: "fail", detail, fix });
export const notChecked = (detail: string): Verdict => ({ result: "not-checked", detail });

export const named = (check: string, verdict: Verdict): Check => ({ check, ...verdict });

/** Returns one failure for each fault. With no faults, returns a pass whose detail is `holds`. */
export const failEach = (faults: readonly string[], holds: string): Verdict[] =>
  faults.length > 0 ? faults.map((fault) => fail(fault)) : [ok(holds)];

export const MAX_SHOWN = 3;

/** The first few of a list that may be long. */
export function some(items: readonly string[]): string {
  const more = items.length > MAX_SHOWN ? [`and ${items.length - MAX_SHOWN} more`] : [];
  return [...items.slice(0, MAX_SHOWN), ...more].join(", ");
}

const TONES = { ok: "good", warn: "doubtful", "not-checked": "doubtful", fail: "bad" } as const;

export function checksTable(heading: string, checks: readonly Check[]): string {
  const rows = checks.flatMap(({ check, result, detail }) => {
    const [first = "", ...more] = detail.split("\n");
    return [[check, paint(TONES[result], result.replace("-", " ")), first], ...more.map((line) => ["", "", line])];
  });
  return rows.length > 0 ? table([[heading, "RESULT", "DETAIL"], ...rows]) : "";
}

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
  /** For standard error. */
  errors: readonly string[];
}

export function print({ json, text, errors }: Printout, format: Format): void {
  const body = format === "json" ? JSON.stringify(json, null, 2) : text;
  if (body) process.stdout.write(`${body}\n`);
  for (const error of errors) process.stderr.write(`error: ${error}\n`);
  process.exitCode = errors.length > 0 ? 1 : 0;
}

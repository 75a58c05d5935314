/** What `doctor` and `status` find. */
import { paint, table } from "./output.ts";

export interface Outcome {
  /** What could not be checked is never `ok`. */
  result: "ok" | "warn" | "fail" | "not-checked";
  detail: string;
  /** The command to run, or what to change. */
  fix?: string;
}

export interface Check extends Outcome {
  check: string;
}

export const ok = (detail: string): Outcome => ({ result: "ok", detail });
export const warn = (detail: string, fix?: string): Outcome => ({ result: "warn", detail, fix });
export const fail = (detail: string, fix?: string): Outcome => ({ result: "fail", detail, fix });
export const notChecked = (detail: string): Outcome => ({ result: "not-checked", detail });

export const named = (check: string, outcome: Outcome): Check => ({ check, ...outcome });

/** One failure for each fault, or a pass that says what holds. */
export const failEach = (check: string, faults: readonly string[], holds: string): Check[] =>
  faults.length > 0 ? faults.map((fault) => named(check, fail(fault))) : [named(check, ok(holds))];

const TONES = { ok: "good", warn: "doubtful", "not-checked": "doubtful", fail: "bad" } as const;

export function checksTable(heading: string, checks: readonly Check[]): string {
  const rows = checks.flatMap(({ check, result, detail }) => {
    const [first = "", ...more] = detail.split("\n");
    return [[check, paint(TONES[result], result.replace("-", " ")), first], ...more.map((line) => ["", "", line])];
  });
  return rows.length > 0 ? table([[heading, "RESULT", "DETAIL"], ...rows]) : "";
}

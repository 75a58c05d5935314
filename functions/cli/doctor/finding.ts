import type { CheckResult } from "../output.ts";

export interface Finding {
  check: string;
  result: CheckResult;
  detail: string;
}

export const warning = (check: string, detail: string): Finding => ({ check, result: "warn", detail });

export const notChecked = (check: string, detail: string): Finding => ({ check, result: "not-checked", detail });

/** One failure for each fault, or a pass that says what holds. */
export const findings = (check: string, faults: readonly string[], holds: string): Finding[] =>
  faults.length > 0
    ? faults.map((detail) => ({ check, result: "fail", detail }))
    : [{ check, result: "ok", detail: holds }];

export interface Finding {
  check: string;
  result: "ok" | "warn" | "fail";
  detail: string;
}

export const warning = (check: string, detail: string): Finding => ({ check, result: "warn", detail });

/** One failure for each fault, or a pass that says what holds. */
export const findings = (check: string, faults: readonly string[], holds: string): Finding[] =>
  faults.length > 0
    ? faults.map((detail) => ({ check, result: "fail", detail }))
    : [{ check, result: "ok", detail: holds }];

import type { Outcome } from "../controller/request.ts";
import { keyOf } from "../plan/model.ts";
import { refusalsOf } from "../plan/result.ts";

/** What a direct caller is told, and what `caddy-router sync` prints. */
export interface Report {
  summary: string;
  changes: Array<{ action: string; id: string; host: string; upstream: string }>;
  reasons: Array<{ deployment: string; reason: string; message: string }>;
  errors: string[];
}

const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

export const emptyReport = (summary: string, ...errors: string[]): Report => ({
  summary,
  changes: [],
  reasons: [],
  errors,
});

export function reportOf({ changes, results, failures }: Outcome): Report {
  const changed = changes.length > 0 ? `${count(changes.length, "route")} changed.` : "Nothing to change.";
  return {
    summary: failures.length > 0 ? `Not done: ${failures[0]}` : changed,
    changes: changes.map(({ action, route: { id, host, upstream } }) => ({ action, id, host, upstream })),
    reasons: results.flatMap((result) =>
      refusalsOf(result).map((refusal) => ({ deployment: keyOf(result.deployment), ...refusal })),
    ),
    errors: failures,
  };
}

import type { Outcome } from "../controller/request.ts";
import { keyOf } from "../plan/model.ts";
import { refusalsOf } from "../plan/result.ts";

/** What a direct caller is told, and what `caddy-router sync` prints. */
export interface Report {
  summary: string;
  changes: Array<{ action: string; id: string; host: string; upstream: string }>;
  reasons: Array<{ deployment: string; reason: string; message: string }>;
  errors: string[];
  /** Present when the three lists are left empty: how long they would be. */
  counts?: { changes: number; reasons: number; errors: number };
}

const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

const changesIn = ({ length }: Outcome["changes"]): string =>
  length > 0 ? `${count(length, "route")} changed.` : "Nothing to change.";

export const emptyReport = (summary: string, ...errors: string[]): Report => ({
  summary,
  changes: [],
  reasons: [],
  errors,
});

/** For a caller without the admin token, who may be any Pod of the cluster. */
export function countsOf({ changes, results, failures }: Outcome): Report {
  const counts = { changes: changes.length, reasons: results.flatMap(refusalsOf).length, errors: failures.length };
  const outcome = failures.length > 0 ? `Not done: ${count(failures.length, "error")}.` : changesIn(changes);
  return { ...emptyReport(`${outcome} For the details, send CADDY_ADMIN_TOKEN as a bearer token.`), counts };
}

export function reportOf({ changes, results, failures }: Outcome): Report {
  return {
    summary: failures.length > 0 ? `Not done: ${failures[0]}` : changesIn(changes),
    changes: changes.map(({ action, route: { id, host, upstream } }) => ({ action, id, host, upstream })),
    reasons: results.flatMap((result) =>
      refusalsOf(result).map((refusal) => ({ deployment: keyOf(result.deployment), ...refusal })),
    ),
    errors: failures,
  };
}

import type { Outcome } from "../reconcile/router.ts";

/** What a direct caller is told, and what `caddy-router sync` prints. */
export interface Result {
  summary: string;
  changes: Array<{ action: string; id: string; host: string; upstream: string }>;
  reasons: Array<{ deployment: string; reason: string; message: string }>;
  errors: string[];
}

const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

export function resultOf({ changes, refusals, failures }: Outcome): Result {
  const changed = changes.length > 0 ? `${count(changes.length, "route")} changed.` : "Nothing to change.";
  return {
    summary: failures.length > 0 ? `Not done: ${failures[0]}` : changed,
    changes: changes.map(({ action, route: { id, host, upstream } }) => ({ action, id, host, upstream })),
    reasons: [...refusals].flatMap(([deployment, all]) => all.map((refusal) => ({ deployment, ...refusal }))),
    errors: failures,
  };
}

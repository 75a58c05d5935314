import { CloudEvent, HTTP } from "cloudevents";
import { keyOf } from "../model/objects.ts";
import { refusalsOf } from "../plan/result.ts";
import type { Outcome } from "../routing/outcome.ts";

/** The server answers a request with this status and message when handling it throws this error. */
export class Refused extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** What a direct caller is told, and what `caddy-router sync` prints. */
interface Report {
  summary: string;
  changes: Array<{ action: string; id: string; host: string; upstream: string }>;
  reasons: Array<{ deployment: string; reason: string; message: string }>;
  errors: string[];
  /** The lengths of the three lists, for a caller who may not see their contents. */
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

/** Reports only counts. A caller without the admin token may be any Pod of the cluster, and must learn no names. */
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
      refusalsOf(result).map((refusal) => ({ deployment: keyOf(result.workload), ...refusal })),
    ),
    errors: failures,
  };
}

export interface Reply {
  status: number;
  headers?: Record<string, string>;
  body?: string;
}

export const textReply = (status: number, body: string): Reply => ({
  status,
  headers: { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" },
  body: `${body}\n`,
});

/**
 * Only a direct caller gets a CloudEvent, which is all that `func invoke` prints. A Broker gets an empty 204: it would
 * deliver a CloudEvent as a new event, and would count a 2xx with any other body as a failure.
 */
export function eventReply(status: number, report: Report, direct: boolean): Reply {
  if (!direct) return status === 200 ? { status: 204 } : textReply(status, report.summary);
  const type = status === 200 ? "gitspace.caddy.result" : "gitspace.caddy.error";
  const { headers } = HTTP.binary(
    new CloudEvent({ type, source: "/caddy-router", datacontenttype: "application/json" }),
  );
  return { status, headers: headers as Record<string, string>, body: `${JSON.stringify(report, null, 2)}\n` };
}

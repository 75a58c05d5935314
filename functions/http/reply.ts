import { CloudEvent, HTTP } from "cloudevents";
import type { Report } from "./report.ts";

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
 * func invoke prints a reply only if it is a CloudEvent. Through a Broker, a CloudEvent would re-enter it, and any
 * other body with a 2xx counts as a failure.
 */
export function eventReply(status: number, report: Report, direct: boolean): Reply {
  if (!direct) return status === 200 ? { status: 204 } : textReply(status, report.summary);
  const type = status === 200 ? "gitspace.caddy.result" : "gitspace.caddy.error";
  const { headers } = HTTP.binary(
    new CloudEvent({ type, source: "/caddy-router", datacontenttype: "application/json" }),
  );
  return { status, headers: headers as Record<string, string>, body: `${JSON.stringify(report, null, 2)}\n` };
}

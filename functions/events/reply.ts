import { CloudEvent, HTTP } from "cloudevents";
import type { Result } from "./result.ts";

export interface Reply {
  status: number;
  headers?: Record<string, string>;
  body?: string;
}

/** func invoke prints a reply only if it is a CloudEvent. */
export function asCloudEvent(status: number, result: Result): Reply {
  const type = status === 200 ? "gitspace.caddy.result" : "gitspace.caddy.error";
  const { headers } = HTTP.binary(
    new CloudEvent({ type, source: "/caddy-router", datacontenttype: "application/json" }),
  );
  return { status, headers: headers as Record<string, string>, body: `${JSON.stringify(result, null, 2)}\n` };
}

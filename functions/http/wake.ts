import type { IncomingMessage, ServerResponse } from "node:http";
import { mainIdOf } from "../plan/route.ts";
import { WAKE } from "../render/hold.ts";
import { now } from "../runtime/time.ts";
import type { Controllers } from "./controllers.ts";
import { type Reply, textReply } from "./reply.ts";

/** Caddy repeats its call after a 502, and after no other status. */
const REFUSALS = {
  unknown: textReply(403, "The wake token is missing or wrong"),
  full: textReply(429, "Too many requests are held already"),
  "not-ready": textReply(503, "No Pod is Ready yet"),
  unsure: textReply(502, "Neither Kubernetes nor Caddy can be read"),
  closed: textReply(502, "The function is stopping"),
};

/** Caddy sends a row's token with its workload's key in place of the id. */
export const tokenIn = (header: string): string => header.replace(/^[^/ ]+\/[^: ]+/, mainIdOf);

/** Answers Caddy's wake call. A visitor sees none of this, only the Pod's answer or Caddy's own. */
export async function wake(
  { headers }: IncomingMessage,
  response: ServerResponse,
  current: () => Promise<Controllers>,
): Promise<Reply> {
  const header = (name: string): string => String(headers[name.toLowerCase()] ?? "");
  const hungUp = new AbortController();
  response.once("close", () => hungUp.abort());
  const request = {
    token: tokenIn(header(WAKE.token)),
    refusedBy: header(WAKE.upstream),
    waits: header(WAKE.kind) !== "page",
    showsPages: header(WAKE.browser) !== "",
    arrivedAt: now() - Math.max(0, Number(header(WAKE.waited)) || 0),
    signal: hungUp.signal,
  };
  for (let controllers = await current(); ; ) {
    const hold = await controllers.sleep.hold(request);
    if ("upstream" in hold) {
      return { status: 200, headers: { [WAKE.upstream]: hold.upstream, [WAKE.starting]: String(hold.starting) } };
    }
    if ("page" in hold)
      return { ...REFUSALS["not-ready"], headers: { [WAKE.page]: hold.page, [WAKE.cause]: hold.cause } };
    const next = await current();
    if (next === controllers) return REFUSALS[hold.refusal];
    controllers = next;
  }
}

import type { IncomingHttpHeaders } from "node:http";
import { WAKE } from "../caddy/render/hold.ts";
import type { Controller } from "../controller/controller.ts";
import { now } from "../runtime/time.ts";
import { type Reply, textReply } from "./reply.ts";

const REFUSALS = {
  unknown: textReply(403, "The wake token is missing or wrong"),
  full: textReply(429, "Too many requests are held already"),
  "not-ready": textReply(503, "No Pod is Ready yet"),
  closed: textReply(503, "The function is stopping"),
};

/** Answers Caddy's wake call. A visitor sees none of this, only the Pod's answer or Caddy's own. */
export async function wake(headers: IncomingHttpHeaders, currentController: () => Promise<Controller>): Promise<Reply> {
  const header = (name: string): string => String(headers[name.toLowerCase()] ?? "");
  const request = {
    token: header(WAKE.token),
    refusedBy: header(WAKE.upstream),
    waits: header(WAKE.kind) !== "page",
    arrivedAt: now() - Math.max(0, Number(header(WAKE.waited)) || 0),
  };
  for (let controller = await currentController(); ; ) {
    const hold = await controller.hold(request);
    if ("upstream" in hold) return { status: 200, headers: { [WAKE.upstream]: hold.upstream } };
    const next = await currentController();
    if (next === controller) return REFUSALS[hold.refusal];
    controller = next;
  }
}

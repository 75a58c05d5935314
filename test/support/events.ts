import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { split } from "../sandbox/objects.ts";
import { viaBroker } from "../sandbox/stand-ins/broker.ts";
import { eventFor, type SentEvent } from "../sandbox/stand-ins/sources.ts";

export const FIXTURES = process.env.KNATIVE_FIXTURES;
export const needsFixtures = { skip: !FIXTURES && "KNATIVE_FIXTURES is not set" };
export const fixture = (path: string) => readFileSync(join(FIXTURES, path), "utf8");

export const ping = (): SentEvent => ({
  attributes: { id: randomUUID(), source: "/test", type: "dev.knative.sources.ping" },
});

export function about(key: string, kind = "Deployment") {
  const [namespace, name] = split(key);
  return eventFor(
    "update",
    { apiVersion: kind === "Deployment" ? "apps/v1" : "v1", kind, metadata: { namespace, name } },
    "Reference",
  );
}

export function direct(event: SentEvent) {
  const {
    headers: { "ce-knativearrivaltime": _, ...headers },
    body,
  } = viaBroker(event) as { headers: Record<string, string>; body: string };
  return { headers, body };
}

/** What `func invoke` sends: its default attributes, and a file's raw bytes. */
export const asFuncInvoke = (body = '{"message":"Hello World"}', contentType = "application/json") => ({
  headers: {
    "ce-id": randomUUID(),
    "ce-source": "/boson/fn",
    "ce-specversion": "1.0",
    "ce-type": "boson.fn",
    "content-type": contentType,
  },
  body,
});

export { viaBroker };

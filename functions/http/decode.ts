import type { IncomingHttpHeaders } from "node:http";
import { type CloudEventV1, HTTP, type Message } from "cloudevents";
import { messageOf } from "../runtime/errors.ts";
import { Refused } from "./reply.ts";

export type Event = CloudEventV1<unknown>;

const STRUCTURED = "application/cloudevents+json";
const RFC_3339 = /^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)$/;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const invalid = (cause: string): Refused => new Refused(400, `Not a CloudEvent: ${cause}`);

/**
 * Reads a CloudEvent from a request. The SDK knows only a few spellings of a media type and skips percent-decoding, so
 * we parse the headers and the JSON for it. Data that is not JSON counts as none.
 */
export function decode(headers: IncomingHttpHeaders, body: Buffer): Event {
  const mediaType = (headers["content-type"] ?? "").replace(/;.*/, "").trim().toLowerCase();
  // The content type wins: func invoke sends its default ce-* headers beside an envelope.
  if (mediaType === STRUCTURED) return fromEnvelope(parseJson(body));
  if (mediaType.startsWith("application/cloudevents")) throw invalid(`the only structured format is ${STRUCTURED}`);
  const attributes = Object.entries(headers).filter(([name]) => name.startsWith("ce-"));
  if (attributes.length === 0) throw invalid(`it has neither ce-* headers nor the content type ${STRUCTURED}`);
  const decoded = Object.fromEntries(attributes.map(([name, value]) => [name, decodeHeader(String(value))]));
  return toEvent({ headers: decoded, body: parseJson(body) }, (name) => decoded[`ce-${name}`]);
}

export function fromEnvelope(envelope: unknown): Event {
  if (!isRecord(envelope)) throw invalid("the body is not a JSON object");
  const { data, data_base64: encoded, ...attributes } = envelope;
  if (encoded != null && data != null) throw invalid("it has both data and data_base64");
  if (encoded != null && typeof encoded !== "string") throw invalid("data_base64 is not a string");
  const bytes = encoded ? Buffer.from(encoded, "base64") : typeof data === "string" && Buffer.from(data);
  const body = { ...attributes, data: bytes ? parseJson(bytes) : data };
  return toEvent({ headers: { "content-type": STRUCTURED }, body }, (name) => attributes[name]);
}

/** The SDK makes up a missing id, specversion or time, so those are checked first. */
function toEvent(message: Message, attribute: (name: string) => unknown): Event {
  const missing = ["specversion", "id", "source", "type"].find(
    (name) => !attribute(name) || typeof attribute(name) !== "string",
  );
  const time = attribute("time");
  if (missing) throw invalid(`the attribute ${missing} is missing, empty or not a string`);
  if (!["1.0", "0.3"].includes(String(attribute("specversion")))) throw invalid("specversion is neither 1.0 nor 0.3");
  if (time != null && !(typeof time === "string" && RFC_3339.test(time)))
    throw invalid("time is not an RFC 3339 timestamp");
  try {
    return HTTP.toEvent(message) as Event;
  } catch (error) {
    throw invalid(messageOf(error));
  }
}

function decodeHeader(value: string): string {
  const unquoted = /^".*"$/.test(value) ? value.slice(1, -1).replace(/\\(.)/g, "$1") : value;
  try {
    return decodeURIComponent(unquoted);
  } catch {
    // The Go SDK, which Knative uses, sends a percent sign as it is.
    return unquoted;
  }
}

function parseJson(bytes: Buffer): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return undefined;
  }
}

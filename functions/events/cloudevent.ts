import type { IncomingHttpHeaders } from "node:http";

/** A request that we will not take, with the status that says so. */
export class Refused extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export interface CloudEvent {
  id: string;
  type: string;
  /** The other context attributes, extensions included. */
  attributes: Record<string, unknown>;
  /** Absent unless the data is JSON. */
  data: unknown;
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const invalid = (cause: string): Refused => new Refused(400, `Not a CloudEvent: ${cause}`);

/**
 * Decodes the binary and the structured HTTP mode as the specification has them. The SDK's decoder differs: it
 * refuses valid media types and extension names, skips percent-decoding, and makes up a missing id.
 */
export function decode(headers: IncomingHttpHeaders, body: Buffer): CloudEvent {
  const mediaType = (headers["content-type"] ?? "").replace(/;.*/, "").trim().toLowerCase();
  // The content type wins: func invoke sends its default ce-* headers beside an envelope.
  if (!mediaType.startsWith("application/cloudevents")) return fromHeaders(headers, body);
  if (mediaType !== "application/cloudevents+json")
    throw invalid("the only structured format is application/cloudevents+json");
  const envelope = parseJson(body);
  if (!isRecord(envelope)) throw invalid("the body is not a JSON object");
  return fromEnvelope(envelope);
}

export function fromEnvelope({ data, data_base64: encoded, ...attributes }: Record<string, unknown>): CloudEvent {
  if (encoded == null) return validated(attributes, typeof data === "string" ? parseJson(Buffer.from(data)) : data);
  if (data != null) throw invalid("it has both data and data_base64");
  if (typeof encoded !== "string") throw invalid("data_base64 is not a string");
  return validated(attributes, parseJson(Buffer.from(encoded, "base64")));
}

function fromHeaders(headers: IncomingHttpHeaders, body: Buffer): CloudEvent {
  const attributes = Object.entries(headers)
    .filter(([name]) => name.startsWith("ce-"))
    .map(([name, value]) => [name.slice("ce-".length), decodeHeader(String(value))]);
  if (attributes.length === 0)
    throw invalid("it has neither ce-* headers nor the content type application/cloudevents+json");
  return validated(Object.fromEntries(attributes), parseJson(body));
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

const RFC_3339 = /^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)$/;

function validated(attributes: Record<string, unknown>, data: unknown): CloudEvent {
  const required = (name: string): string => {
    const value = attributes[name];
    if (typeof value !== "string" || value === "")
      throw invalid(`the attribute ${name} is missing, empty or not a string`);
    return value;
  };
  if (!["1.0", "0.3"].includes(required("specversion"))) throw invalid("specversion is neither 1.0 nor 0.3");
  required("source");
  const { time } = attributes;
  if (time != null && !(typeof time === "string" && RFC_3339.test(time)))
    throw invalid("time is not an RFC 3339 timestamp");
  return { id: required("id"), type: required("type"), attributes, data };
}

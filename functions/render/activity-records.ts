/**
 * How our route notes activity without a reload. Caddy keeps the name of every dynamic upstream in a table of its
 * process for an hour, and lists that table with the requests under way. A record is such a name, made of the Pod's
 * address, what happened, and a bucket of time. This is not documented, and works from Caddy 2.11.2 on.
 */
import { always, catching, type Handler, VARS, variable } from "./json.ts";

/** The readiness probe records `alive`, which shows that recording works and how far back this Caddy's records go. */
type Recorded = "request" | "stream" | "socket" | "alive";

const BUCKET = "{caddy_router_bucket}";
const [ADDRESS, PORT, ZONED] = ["{caddy_router_address}", "{caddy_router_port}", "{caddy_router_zoned_address}"];

/** In seconds. A sleep is late by up to one bucket, and each bucket costs memory in Caddy and time in each check. */
const BUCKET_SIZES = [500, 200, 100, 50, 20, 10, 5, 2];
const ALIVE_BUCKET_SIZE = 10;

/** Rounds the time down by its digits, since Caddy cannot divide. */
function bucketsOf(size: number): Handler {
  const [step, zeros] = [Number(String(size)[0]), String(size).slice(1)];
  const mappings = Array.from({ length: 10 / step }, (_, index) => index * step).map((digit) => ({
    input_regexp: `^(\\d+)[${digit}-${digit + step - 1}]${"\\d".repeat(zeros.length)}$`,
    outputs: [`\${1}${digit}${zeros}_${size}`],
  }));
  return { handler: "map", source: "{time.now.unix}", destinations: [BUCKET], mappings };
}

const UPSTREAM_PARTS: Handler = {
  handler: "map",
  source: variable(VARS.upstream),
  destinations: [ADDRESS, PORT, ZONED],
  mappings: [
    { input_regexp: "^([\\d.]+):(\\d+)$", outputs: ["$1", "$2", "::ffff:$1"] },
    { input_regexp: "^\\[(.+)\\]:(\\d+)$", outputs: ["$1", "$2", "$1"] },
  ],
};

/** Defines the placeholders that activity records are made of, for a host that sleeps after so many seconds. */
export const prepareRecords = (after: number): Handler[] => [
  UPSTREAM_PARTS,
  bucketsOf(BUCKET_SIZES.find((size) => size <= after / 5) ?? 2),
];

/** Records activity by proxying to a port name that cannot be dialled. The error is caught and the request goes on. */
export const record = (what: Recorded | string, address = ADDRESS): Handler =>
  catching(
    [
      always({
        handler: "reverse_proxy",
        dynamic_upstreams: { source: "a", name: address, port: `${what}_${BUCKET}` },
      }),
    ],
    [],
  );

export const RECORD_ALIVE: Handler[] = [bucketsOf(ALIVE_BUCKET_SIZE), record("alive", "0.0.0.0")];

/**
 * An upstream that is also an activity record, which spares most requests a second proxy. Caddy keeps the escaped
 * braces in the name. When it dials, it drops them as an unknown placeholder, which leaves the bare port.
 */
export const RECORDING = { dynamic_upstreams: { source: "a", name: ADDRESS, port: `${PORT}\\{request_${BUCKET}\\}` } };

/**
 * Adds an IPv6 zone to the upstream, which changes only the name under which Caddy lists the request. Where requests
 * share a name, Caddy can lose count of a long one.
 */
export const listedAs = (zone: string): object => ({ upstreams: [{ dial: `[${ZONED}%${zone}]:${PORT}` }] });

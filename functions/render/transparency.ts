/**
 * Takes back what Caddy and Go add to an exchange with a Pod, where that can be done. Caddy cannot edit a header on a
 * condition, but it expands placeholders in a header's name. So a map yields either the name, or one that no message has.
 */
import type { Handler } from "./json.ts";

/** A header of this name is always deleted again. */
export const UNWANTED = "Caddy-Router-Unwanted";

/** The placeholders with which the Pod's proxy puts the request's `Via` back as the visitor sent it. */
export const VISITORS_VIA = { value: "{http.request.header.Via}", nameIfEmpty: "{caddy_router_empty_request_via}" };

const [PODS_VIA, EMPTY_VIA, MISSING_TYPE] = [
  "{caddy_router_pods_via}",
  "{caddy_router_empty_via}",
  "{caddy_router_missing_type}",
];

const nameIf = (source: string, mapping: object, placeholder: string, header: string): Handler => ({
  handler: "map",
  source,
  destinations: [placeholder],
  mappings: [{ ...mapping, outputs: [header] }],
  defaults: [UNWANTED],
});

export const UNDO_ADDITIONS: Handler[] = [
  nameIf(VISITORS_VIA.value, { input: "" }, VISITORS_VIA.nameIfEmpty, "Via"),
  nameIf("{http.response.header.Via}", { input: "" }, EMPTY_VIA, "Via"),
  {
    handler: "map",
    source: "{http.response.header.Via}",
    destinations: [PODS_VIA],
    mappings: [{ input_regexp: "^(?:[\\d.]+ Caddy,?)?(.*)$", outputs: ["$1"] }],
  },
  // Go guesses the type of an untyped body, which can turn an upload into HTML. Only an empty header keeps it from that, and
  // browsers read one as none. The pattern wants no type, a length other than 0, and a status other than 204 and 304.
  nameIf(
    "{http.response.header.Content-Type}/{http.response.header.Content-Length}/{http.reverse_proxy.status_code}",
    { input_regexp: "^/([1-9]\\d*)?/(\\d\\d[^4]|[^23]\\d4)$" },
    MISSING_TYPE,
    "Content-Type",
  ),
  // The proxy removes this by itself from every answer but a WebSocket's.
  { handler: "headers", response: { delete: ["Server"] } },
  {
    handler: "headers",
    response: {
      require: { status_code: [2, 3, 4, 5] },
      set: { Via: [PODS_VIA], [MISSING_TYPE]: [""] },
      delete: [EMPTY_VIA, UNWANTED],
    },
  },
];

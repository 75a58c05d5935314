/**
 * Caddy's metrics keep some 50 series for each status code and method, and a tenant's Pod can answer with 900 codes. So while
 * metrics are on, a code that nobody uses becomes the first of its class, which is how RFC 9110 has a client read it anyway.
 */

const range = (first: number, last: number): number[] =>
  Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** Those that IANA lists, and those of widely used servers and frameworks. */
const KNOWN = [
  ...[101, ...range(200, 208), 226, ...range(300, 308)],
  ...[...range(400, 431), 440, 444, 449, 451, ...range(494, 499)],
  ...[...range(500, 511), ...range(520, 530), 598, 599],
];

/** For a proxy's `handle_response`. The first entry that matches applies, and a `status_code` of 0 changes nothing. */
export const ONLY_KNOWN_STATUSES: readonly object[] = [
  { match: { status_code: KNOWN }, status_code: 0 },
  ...[2, 3, 4, 5].map((digit) => ({ match: { status_code: [digit] }, status_code: digit * 100 })),
  { status_code: 502 },
];

import * as v from "valibot";
import { isCidr } from "../plan/addresses.ts";
import { parsePort } from "../plan/names.ts";
import type { PolicyCondition, PolicySpec, RoutePolicy } from "../plan/policy/policy.ts";
import { type HasMetadata, toStored } from "./objects.ts";
import {
  DEFAULT_IDENTITY_HEADERS,
  DEFAULT_STRIP_COOKIES,
  FRAMING_HEADERS,
  MAX,
  PATTERNS,
  SLEEP,
} from "./policy-format.ts";

export interface RawPolicy extends HasMetadata {
  spec?: { targetRefs?: unknown };
  status?: { conditions?: PolicyCondition[] };
}

type Schema<T> = v.GenericSchema<unknown, T>;

const text = (pattern: string, what: string): v.GenericSchema<string> =>
  v.pipe(v.string(), v.trim(), v.maxLength(MAX.text), v.regex(new RegExp(pattern), `must be ${what}`));

const listOf = <T>(item: Schema<T>, most: number): Schema<T[]> => v.pipe(v.array(item), v.maxLength(most));

const printable = (value: string): boolean => !/\p{Cc}/u.test(value);

const header = v.pipe(
  text(PATTERNS.header, "a plain header name"),
  v.check((name) => !FRAMING_HEADERS.includes(name.toLowerCase()), "must not be a header that frames the message"),
);

const headerEdits = v.strictObject({
  set: v.optional(
    v.pipe(
      v.record(
        header,
        v.pipe(v.string(), v.maxLength(MAX.text), v.check(printable, "must have no control characters")),
      ),
      v.maxEntries(MAX.headers),
    ),
    {},
  ),
  remove: v.optional(listOf(header, MAX.headers), []),
});

const port = v.pipe(
  v.union([v.string(), v.number()]),
  v.transform((value) => parsePort(String(value))),
  v.union([v.string(), v.number()], "must be a port's number or name"),
);

function toBytes(quantity: string): number {
  const [, amount, unit = "", binary] = /^([\d.]+)([kKMGT])?(i)?$/.exec(quantity) ?? [];
  return Math.floor(Number(amount) * (binary ? 1024 : 1000) ** (unit ? "KMGT".indexOf(unit.toUpperCase()) + 1 : 0));
}

const bytes = v.pipe(
  v.union([v.string(), v.number()]),
  v.transform(String),
  v.regex(new RegExp(PATTERNS.quantity), "must be a size such as 100Mi"),
  v.transform(toBytes),
  v.safeInteger("is too large"),
  v.minValue(1, "must be at least one byte"),
);

const ownership = v.pipe(
  v.strictObject({
    userHeader: v.optional(header, DEFAULT_IDENTITY_HEADERS.user),
    groupsHeader: v.optional(header, DEFAULT_IDENTITY_HEADERS.groups),
    allowPublic: v.optional(v.boolean(), false),
  }),
  v.check(
    ({ userHeader, groupsHeader }) => userHeader.toLowerCase() !== groupsHeader.toLowerCase(),
    "must have different headers for the user and the groups",
  ),
);

const forward = v.strictObject({
  service: text(PATTERNS.service, "the name of a Service"),
  port,
  path: v.optional(text(PATTERNS.path, "a path"), "/"),
  copyHeaders: v.optional(listOf(header, MAX.headers), []),
  stripCookies: v.optional(listOf(text(PATTERNS.cookie, "a cookie name"), MAX.cookies), () => [
    ...DEFAULT_STRIP_COOKIES,
  ]),
  signInURL: v.optional(text(PATTERNS.url, "an http or https URL")),
  allowPreflight: v.optional(v.boolean()),
  ownership: v.optional(v.nullable(ownership, {})),
});

const user = v.strictObject({
  name: v.pipe(
    text(PATTERNS.user, "a name without a colon or backslash"),
    v.check(printable, "must have no control characters"),
  ),
  bcrypt: text(PATTERNS.bcrypt, "a bcrypt hash of cost 14 or less"),
});

const basic = v.strictObject({
  users: v.pipe(
    listOf(user, MAX.users),
    v.minLength(1),
    v.check((users) => new Set(users.map(({ name }) => name)).size === users.length, "must not repeat a name"),
  ),
});

const SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600 };

const seconds = (least: number, most = Number.MAX_SAFE_INTEGER): Schema<number> =>
  v.pipe(
    text(PATTERNS.duration, "a duration such as 30m or 1h30m"),
    v.transform((duration) => [...duration.toLowerCase().matchAll(/([\d.]+) *(.)/g)]),
    v.transform((parts) =>
      parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (SECONDS[unit] ?? 0), 0),
    ),
    v.minValue(least, `must be at least ${least}s`),
    v.maxValue(most, `must be at most ${most}s`),
  );

const sleep = v.strictObject({
  after: seconds(SLEEP.leastAfter),
  ignorePaths: v.optional(listOf(text(PATTERNS.ignoredPath, "a plain path, which may end in *"), MAX.paths), []),
  holdFor: v.optional(seconds(1, SLEEP.longestHold), `${SLEEP.defaultHold}s`),
  maxAwake: v.optional(seconds(SLEEP.leastAfter)),
});

const objectName = v.pipe(v.string(), v.trim(), v.toLowerCase(), v.nonEmpty());

const targets = v.optional(
  v.pipe(
    listOf(
      v.strictObject({
        group: v.optional(v.literal("apps")),
        kind: v.optional(v.literal("Deployment")),
        namespace: v.optional(objectName),
        name: objectName,
        sectionName: v.optional(port),
      }),
      MAX.targets,
    ),
    v.minLength(1),
  ),
);

// Strict, because a field from a newer CRD may be a restriction that this version would silently skip.
const spec = v.strictObject({
  targetRefs: targets,
  enforce: v.optional(v.boolean(), false),
  auth: v.optional(
    v.pipe(
      v.strictObject({ forward: v.optional(forward), basic: v.optional(basic), none: v.optional(v.object({})) }),
      v.entries(1, "must have exactly one of forward, basic and none"),
    ),
  ),
  allowCIDRs: v.optional(
    v.pipe(
      listOf(v.pipe(v.string(), v.trim(), v.check(isCidr, "must be an address or a CIDR")), MAX.cidrs),
      v.minLength(1),
    ),
  ),
  requestHeaders: v.optional(headerEdits),
  responseHeaders: v.optional(headerEdits),
  maxRequestBody: v.optional(bytes),
  startingPage: v.optional(v.boolean()),
  sleep: v.optional(sleep),
});

function parseSpec(raw: unknown): PolicySpec | string {
  const result = v.safeParse(spec, raw ?? {}, { abortEarly: true });
  if (!result.success) return `spec.${v.getDotPath(result.issues[0])}: ${result.issues[0].message}.`;
  const { targetRefs, ...settings } = result.output;
  if (settings.sleep && targetRefs?.some(({ sectionName }) => sectionName)) {
    return "spec.sleep: is for whole Deployments, so no ref may have a sectionName.";
  }
  return JSON.stringify(settings).length > MAX.specBytes
    ? `The settings are over ${MAX.specBytes} bytes of JSON.`
    : settings;
}

/** A policy whose targets cannot be told is taken to target every Deployment. */
export function toPolicy(raw: RawPolicy): RoutePolicy {
  const refs = v.safeParse(targets, raw.spec?.targetRefs);
  return {
    ...toStored(raw),
    generation: raw.metadata?.generation ?? 0,
    targets: refs.success
      ? refs.output?.map(({ namespace, name, sectionName }) => ({ namespace, name, port: sectionName }))
      : undefined,
    spec: parseSpec(raw.spec),
    conditions: raw.status?.conditions ?? [],
  };
}

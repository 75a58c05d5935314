/** The kinds of value in a RoutePolicy. The CRD checks each at `kubectl apply`, and the function checks it again. */
import * as v from "valibot";
import { isCidr } from "../../model/addresses.ts";
import { bytesIn, parsePort, secondsIn } from "../../model/names.ts";

/** One value's type, its parser and its part of the CRD. */
interface Field<S extends v.GenericSchema = v.GenericSchema> {
  schema: S;
  crd: Crd;
}

interface Crd {
  description?: string;
  properties?: Record<string, Crd>;
  [keyword: string]: unknown;
}

export type Parsed<F extends Field> = v.InferOutput<F["schema"]>;
type Of<T> = Field<v.GenericSchema<unknown, T>>;

const MAX_TEXT = 2048;

const VALIDATIONS = "x-kubernetes-validations";

const cel = (rule: string, message: string, crd: Crd = {}): Crd => ({
  [VALIDATIONS]: [crd[VALIDATIONS] ?? [], { rule, message }].flat(),
});

const mapValues = <T, R>(object: Record<string, T>, map: (value: T) => R): Record<string, R> =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value)]));

/** Strict, because a field from a newer CRD may be a restriction that this version would silently skip. */
export const object = <F extends Record<string, Field>>(fields: F) => {
  const required = Object.keys(fields).filter((name) => fields[name]?.schema.type !== "optional");
  return {
    schema: v.strictObject(mapValues(fields, ({ schema }) => schema) as { [K in keyof F]: F[K]["schema"] }),
    crd: { type: "object", properties: mapValues(fields, ({ crd }) => crd), ...(required.length > 0 && { required }) },
  };
};

export const required = <S extends v.GenericSchema>(description: string, { schema, crd }: Field<S>): Field<S> => ({
  schema,
  crd: { description, ...crd },
});

export const optional = <S extends v.GenericSchema>(description: string, { schema, crd }: Field<S>) =>
  required(description, { schema: v.optional(schema), crd });

/** A default kept out of the CRD, where it would add a field to stored policies that an installation may not know. */
export const orElse = <T>(fallback: unknown, { schema, crd }: Of<T | undefined>): Of<T> => ({
  schema: v.optional(schema, fallback) as Of<T>["schema"],
  crd,
});

/** A default that both the API server and the function apply. */
export const defaulted = <T>(fallback: unknown, description: string, { schema, crd }: Of<T>): Of<T> =>
  orElse(fallback, { schema, crd: { description, ...crd, default: fallback } });

/** Adds a check to a field. With a CEL `rule`, the API server makes the check too. */
export const checked = <T>(
  { schema, crd }: Of<T>,
  holds: (value: T) => boolean,
  message: string,
  rule?: string,
): Of<T> => ({
  schema: v.pipe(schema, v.check(holds, message)),
  crd: { ...crd, ...(rule && cel(rule, message, crd)) },
});

/** Reads a bare `field:` in YAML as `{}`. The API server would otherwise drop the field silently. */
export const emptyIfNull = <T>({ schema, crd }: Of<T>): Of<T> => ({
  schema: v.nullable(schema, {}) as Of<T>["schema"],
  crd: { ...crd, nullable: true },
});

export const list = <T>(item: Of<T>, maxItems: number, more: Crd & { minItems?: 1 } = {}): Of<T[]> => ({
  schema: v.pipe(v.array(item.schema), v.maxLength(maxItems), v.minLength(more.minItems ?? 0)),
  crd: { type: "array", items: item.crd, maxItems, ...more },
});

/** The pattern must be valid as both RE2 and JavaScript. */
export const text = (pattern: string, what: string, maxLength = MAX_TEXT): Of<string> => ({
  schema: v.pipe(v.string(), v.trim(), v.maxLength(MAX_TEXT), v.regex(new RegExp(pattern), `must be ${what}`)),
  crd: { type: "string", pattern, maxLength },
});

/** Text that is parsed later, so that a mistake in it does not make the whole policy invalid. */
export const freeText = (maxLength: number): Of<string> => ({
  schema: v.pipe(v.string(), v.maxLength(2 * maxLength)),
  crd: { type: "string", maxLength },
});

/** A map as a list of its entries. Valibot's own `record` would silently skip a key such as `prototype`. */
export const entries = (key: Of<string>, value: Of<string>, maxProperties: number): Of<Array<[string, string]>> => ({
  schema: v.pipe(
    v.unknown(),
    v.transform((map): unknown => (typeof map === "object" && map ? Object.entries(map) : map)),
    v.pipe(v.array(v.tuple([key.schema, value.schema]), "must be a map"), v.maxLength(maxProperties)),
  ),
  crd: { type: "object", maxProperties, additionalProperties: value.crd },
});

export const transformed = <T, R>({ schema, crd }: Of<T>, transform: (value: T) => R): Of<R> => ({
  schema: v.pipe(schema, v.transform(transform)),
  crd,
});

export const oneOf = (...values: string[]): Of<string> => ({
  schema: v.picklist(values),
  crd: { type: "string", enum: values },
});

export const BOOLEAN: Of<boolean> = { schema: v.boolean(), crd: { type: "boolean" } };
export const EMPTY: Of<object> = { schema: v.object({}), crd: { type: "object" } };

const NUMBER_OR_TEXT = { "x-kubernetes-int-or-string": true };
const asText = v.pipe(v.union([v.string(), v.number()]), v.transform(String));

export const DNS_LABEL = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";

export const PORT: Of<string | number> = {
  schema: v.pipe(asText, v.transform(parsePort), v.union([v.string(), v.number()], "must be a port's number or name")),
  crd: { ...NUMBER_OR_TEXT, pattern: DNS_LABEL, minimum: 1, maximum: 65535 },
};

export const CIDR: Of<string> = checked(
  { schema: v.pipe(v.string(), v.trim()), crd: { type: "string", maxLength: 49 } },
  isCidr,
  "must be an address or a CIDR",
  "isCIDR(self) || isIP(self)",
);

/** A cost from 4 to 14: each step doubles the CPU time that a wrong password takes from every tenant. */
const BCRYPT_PATTERN = "^[$]2[aby][$](0[4-9]|1[0-4])[$][./A-Za-z0-9]{53}$";

/** The CRD checks this with CEL, since the error for a `pattern` would repeat the value, which may be a password. */
export const BCRYPT: Of<string> = {
  schema: text(BCRYPT_PATTERN, "a bcrypt hash of cost 14 or less").schema,
  crd: {
    type: "string",
    maxLength: 60,
    ...cel(`self.matches('${BCRYPT_PATTERN}')`, "must be a bcrypt hash of cost 14 or less"),
  },
};

export const printable = (field: Of<string>): Of<string> =>
  checked(field, (value) => !/\p{Cc}/u.test(value), "must have no control characters");

/** Header names may not hold `*`, which Caddy reads as a wildcard, or `_`, which servers read as `-`. */
const HEADER_PATTERN = "^[A-Za-z][A-Za-z0-9-]{0,127}$";
/** These headers frame the message or carry a WebSocket, so no policy may touch them. */
const FRAMING = ["connection", "content-length", "transfer-encoding", "upgrade"];
const NOT_FRAMING = `must not be one of ${FRAMING.join(", ")}`;
const notFraming = (name: string): string => `!${name}.matches('^(?i)(${FRAMING.join("|")})$')`;

export const HEADER: Of<string> = checked(
  text(HEADER_PATTERN, "a plain header name", 128),
  (name) => !FRAMING.includes(name.toLowerCase()),
  NOT_FRAMING,
  notFraming("self"),
);

export function headerValues(maxProperties: number): Of<Record<string, string>> {
  const value = printable(freeText(MAX_TEXT));
  return {
    schema: v.pipe(v.record(HEADER.schema as v.GenericSchema<string>, value.schema), v.maxEntries(maxProperties)),
    crd: {
      type: "object",
      maxProperties,
      additionalProperties: { ...value.crd, pattern: "^[^\\x00-\\x1f\\x7f]*$" },
      ...cel(
        `self.all(name, name.matches('${HEADER_PATTERN}') && ${notFraming("name")})`,
        `header names hold only letters, digits and hyphens, and ${NOT_FRAMING}`,
      ),
    },
  };
}

const QUANTITY = "^[0-9]{1,12}([.][0-9]{1,6})?([kKMGT]i?)?$";

export const BYTES: Of<number> = {
  schema: v.pipe(
    asText,
    v.regex(new RegExp(QUANTITY), "must be a size such as 100Mi"),
    v.transform(bytesIn),
    v.safeInteger("is too large"),
    v.minValue(1, "must be at least one byte"),
  ),
  crd: {
    ...NUMBER_OR_TEXT,
    pattern: QUANTITY,
    minimum: 1,
    ...cel("type(self) == int || !self.matches('^[0.]+[A-Za-z]*$')", "must not be zero"),
  },
};

const DURATION = "^ *([0-9]{1,5}([.][0-9]{1,3})? *[smhSMH] *){1,3}$";

export function seconds(least: number, most?: number): Of<number> {
  const what = `a duration such as 30m or 1h30m, ${most ? `from ${least}s to ${most}s` : `of ${least}s or more`}`;
  const value = "duration(self.replace(' ', '').lowerAscii())";
  const bounds = [`${value} >= duration('${least}s')`, ...(most ? [`${value} <= duration('${most}s')`] : [])];
  return checked(
    { schema: v.pipe(text(DURATION, what).schema, v.transform(secondsIn)), crd: { type: "string", maxLength: 32 } },
    (amount) => amount >= least && amount <= (most ?? amount),
    `must be ${what}`,
    [`self.matches('${DURATION}')`, ...bounds].join(" && "),
  );
}

import {
  DEFAULT_IDENTITY_HEADERS,
  DEFAULT_STRIP_COOKIES,
  FRAMING_HEADERS,
  MAX,
  PATTERNS,
  SLEEP,
} from "../../functions/kube/policy-format.ts";
import { RESOURCES } from "../../functions/kube/resources.ts";
import { type Manifest, manifest } from "./names.ts";

const text = (pattern: string, maxLength: number = MAX.text): object => ({ type: "string", pattern, maxLength });
const list = (items: object, maxItems: number): object => ({ type: "array", items, maxItems });
const record = (properties: object, required?: string[]): object => ({ type: "object", properties, required });
const about = (description: string, ...parts: object[]): object => Object.assign({ description }, ...parts);
const rule = (expression: string, message: string): object => ({
  "x-kubernetes-validations": [{ rule: expression, message }],
});

const NUMBER_OR_TEXT = { "x-kubernetes-int-or-string": true };
const NOT_EMPTY = { minItems: 1 };
const DNS_LABEL = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";

const notFraming = (name: string): string => `!${name}.matches('^(?i)(${FRAMING_HEADERS.join("|")})$')`;
const FRAMING_MESSAGE = `must not be one of ${FRAMING_HEADERS.join(", ")}`;
const header = { ...text(PATTERNS.header, MAX.name), ...rule(notFraming("self"), FRAMING_MESSAGE) };

const headerEdits = record({
  set: {
    type: "object",
    maxProperties: MAX.headers,
    additionalProperties: text("^[^\\x00-\\x1f\\x7f]*$"),
    ...rule(
      `self.all(name, name.matches('${PATTERNS.header}') && ${notFraming("name")})`,
      `header names hold only letters, digits and hyphens, and ${FRAMING_MESSAGE}`,
    ),
  },
  remove: list(header, MAX.headers),
});

const targetRef = record(
  {
    group: { type: "string", enum: ["apps"], default: "apps" },
    kind: { type: "string", enum: ["Deployment"], default: "Deployment" },
    namespace: about("Only in POLICY_NAMESPACE: makes an exception to its other policies.", text(DNS_LABEL, 63)),
    name: text("^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", 253),
    sectionName: about("One port only, by number or name.", NUMBER_OR_TEXT, {
      pattern: DNS_LABEL,
      minimum: 1,
      maximum: 65535,
    }),
  },
  ["name"],
);

const ownership = record({
  userHeader: { ...header, default: DEFAULT_IDENTITY_HEADERS.user },
  groupsHeader: { ...header, default: DEFAULT_IDENTITY_HEADERS.groups },
  allowPublic: about("Lets an owner open a further port to everyone.", { type: "boolean", default: false }),
});

const forward = record(
  {
    service: about("A Service in this namespace.", text(PATTERNS.service, 63)),
    port: about("The Service's port, by number or name.", NUMBER_OR_TEXT, {
      pattern: DNS_LABEL,
      minimum: 1,
      maximum: 65535,
    }),
    path: { ...text(PATTERNS.path), default: "/" },
    copyHeaders: about("Headers of the auth service's answer that the Pod gets.", list(header, MAX.headers)),
    stripCookies: about(
      "Cookies that the Pod never sees; * is a wildcard.",
      list(text(PATTERNS.cookie, MAX.name), MAX.cookies),
      {
        default: DEFAULT_STRIP_COOKIES,
      },
    ),
    signInURL: about("Where a 401 sends a browser, with the way back in rd.", text(PATTERNS.url)),
    // No default, which would add a field that version 0.1.0 refuses to every stored policy.
    allowPreflight: about("Lets a CORS preflight pass without auth.", { type: "boolean" }),
    // Otherwise the API server would drop a bare `ownership:` in silence, and everyone who is signed in would get in.
    ownership: about("Admits only a Deployment's owner, and those it is shared with.", ownership, { nullable: true }),
  },
  ["service", "port"],
);

const user = record(
  {
    name: text(PATTERNS.user, MAX.name),
    bcrypt: {
      type: "string",
      maxLength: 60,
      ...rule(`self.matches('${PATTERNS.bcrypt}')`, "must be a bcrypt hash of cost 14 or less"),
    },
  },
  ["name", "bcrypt"],
);

const BY_NAME = { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] };
const basic = record({ users: { ...list(user, MAX.users), ...NOT_EMPTY, ...BY_NAME } }, ["users"]);
const cidr = { type: "string", maxLength: 49, ...rule("isCIDR(self) || isIP(self)", "must be an address or a CIDR") };

function duration(least: number, most?: number): object {
  const value = "duration(self.replace(' ', '').lowerAscii())";
  const bounds = [`${value} >= duration('${least}s')`, ...(most ? [`${value} <= duration('${most}s')`] : [])];
  const message = `must be a duration such as 30m or 1h30m, ${most ? `from ${least}s to ${most}s` : `of ${least}s or more`}`;
  return {
    type: "string",
    maxLength: 32,
    ...rule([`self.matches('${PATTERNS.duration}')`, ...bounds].join(" && "), message),
  };
}

const sleep = record(
  {
    after: about("Idle this long, it is scaled to zero.", duration(SLEEP.leastAfter)),
    ignorePaths: about("These neither wake it nor keep it awake.", list(text(PATTERNS.ignoredPath), MAX.paths)),
    holdFor: about("How long a request may wait for the Pod.", duration(1, SLEEP.longestHold), {
      default: `${SLEEP.defaultHold}s`,
    }),
    maxAwake: about("Open sockets alone keep it awake no longer than this.", duration(SLEEP.leastAfter)),
  },
  ["after"],
);

const WHOLE_DEPLOYMENTS_SLEEP = rule(
  "!has(self.sleep) || !has(self.targetRefs) || self.targetRefs.all(ref, !has(ref.sectionName))",
  "sleep is for whole Deployments, so no ref may have a sectionName",
);

const spec = record({
  targetRefs: about("Omitted: every Deployment in the namespace.", list(targetRef, MAX.targets), NOT_EMPTY),
  enforce: about("Narrower policies cannot change the fields set here.", { type: "boolean", default: false }),
  auth: about(
    "Who may pass.",
    record({ forward, basic, none: { type: "object" } }),
    rule(
      "[has(self.forward), has(self.basic), has(self.none)].exists_one(set, set)",
      "must have exactly one of forward, basic and none",
    ),
  ),
  allowCIDRs: about("The client addresses that may pass.", list(cidr, MAX.cidrs), NOT_EMPTY),
  requestHeaders: about("Edits to the request that the Pod gets.", headerEdits),
  responseHeaders: about("Edits to the Pod's response.", headerEdits),
  maxRequestBody: about(
    "A size such as 100Mi.",
    NUMBER_OR_TEXT,
    { pattern: PATTERNS.quantity, minimum: 1 },
    rule("type(self) == int || !self.matches('^[0.]+[A-Za-z]*$')", "must not be zero"),
  ),
  startingPage: about("Shows a page that reloads itself while no Pod is Ready.", { type: "boolean" }),
  sleep: about("Scales an idle Deployment to zero, and wakes it on a request.", sleep),
});

const condition = record(
  {
    ...Object.fromEntries(["type", "status", "reason", "message"].map((field) => [field, { type: "string" }])),
    observedGeneration: { type: "integer", format: "int64" },
    lastTransitionTime: { type: "string", format: "date-time" },
  },
  ["type", "status"],
);

const ACCEPTED = '.status.conditions[?(@.type=="Accepted")]';
const COLUMNS = [
  { name: "Target", type: "string", jsonPath: ".spec.targetRefs[*].name" },
  { name: "Enforce", type: "boolean", jsonPath: ".spec.enforce" },
  { name: "Accepted", type: "string", jsonPath: `${ACCEPTED}.status` },
  { name: "Reason", type: "string", jsonPath: `${ACCEPTED}.reason` },
  { name: "Overridden", type: "string", jsonPath: '.status.conditions[?(@.type=="Overridden")].status' },
  { name: "Message", type: "string", jsonPath: `${ACCEPTED}.message`, priority: 1 },
  { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
];

export function routePolicyCrd(): Manifest {
  const { group, version, plural } = RESOURCES.policies;
  const schema = record(
    { spec: { ...spec, ...WHOLE_DEPLOYMENTS_SLEEP }, status: record({ conditions: list(condition, 8) }) },
    ["spec"],
  );
  const served = {
    name: version,
    served: true,
    storage: true,
    subresources: { status: {} },
    additionalPrinterColumns: COLUMNS,
    schema: { openAPIV3Schema: about("Access rules and headers for the routes of Deployments.", schema) },
  };
  const names = { kind: "RoutePolicy", plural, singular: "routepolicy" };
  return manifest(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    { name: `${plural}.${group}` },
    {
      spec: { group, scope: "Namespaced", names, versions: [served] },
    },
  );
}

/**
 * Every field of a RoutePolicy. Its types, its parser, its CRD, the merging of policies and the tables in the docs all
 * follow from these. The order is part of each wake token, so a new field goes last.
 */

import { isHost, tidyHost } from "../../model/names.ts";
import { isLabelKey, type Selector } from "../../model/selector.ts";
import {
  BCRYPT,
  BOOLEAN,
  BYTES,
  CIDR,
  checked,
  DNS_LABEL,
  defaulted,
  EMPTY,
  emptyIfNull,
  entries,
  freeText,
  HEADER,
  headerValues,
  list,
  object,
  oneOf,
  optional,
  orElse,
  type Parsed,
  PORT,
  printable,
  required,
  seconds,
  text,
  transformed,
} from "./schema.ts";

const HEADERS = list(HEADER, 32);

export const DEFAULT_USER_HEADER = "X-Auth-Request-Email";

/** Accepts almost any text, so that a typo still denies. identity.ts parses it, and the policy's status reports it. */
const USER_OR_GROUP = printable(text("[^ ]", "NAME, user:NAME or group:NAME", 264));

const HOST = checked(
  transformed(text("^ *([Hh][Tt][Tt][Pp][Ss]?://)?[^ /:*]+/? *$", "a host", 264), tidyHost),
  isHost,
  "must be a host such as workspaces.example.com",
);

const OWNERSHIP = checked(
  object({
    userHeader: defaulted(DEFAULT_USER_HEADER, "The header of the auth service's answer that names the user", HEADER),
    groupsHeader: defaulted("X-Auth-Request-Groups", "The header that lists the user's groups", HEADER),
    allowPublic: defaulted(false, "Lets whoever edits a workload open a port to everyone", BOOLEAN),
    deny: optional("Users, and groups as `group:NAME`, who are refused even as owner", list(USER_OR_GROUP, 128)),
    groupsSeparator: optional(
      "What stands between those groups, if not a comma: a bar, a semicolon or a space",
      oneOf(",", "|", ";", " "),
    ),
    home: optional("Only in POLICY_NAMESPACE: the host of a page that lists each visitor's workspaces", HOST),
  }),
  ({ userHeader, groupsHeader }) => userHeader.toLowerCase() !== groupsHeader.toLowerCase(),
  "must have different headers for the user and the groups",
);

const COOKIE = text("^([A-Za-z0-9_.-]+|[A-Za-z0-9_.-]*[*][A-Za-z0-9_.-]*)$", "a cookie name", 128);
const URL = text('^https?://[A-Za-z0-9.:-]+([/?][!-"$-~]*)?$', "an http or https URL");

const FORWARD = object({
  service: required(
    "A Service in the policy's namespace, with a cluster IP and a selector",
    text("^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$", "the name of a Service", 63),
  ),
  port: required("The Service's port, by number or name", PORT),
  path: defaulted("/", "The path that Caddy asks", text('^/[!-"$-~]*$', "a path")),
  copyHeaders: orElse(
    [],
    optional("Headers of its answer that the Pod gets. One that is missing arrives empty", HEADERS),
  ),
  stripCookies: defaulted(
    ["_oauth2_proxy*", "authelia_session", "authentik_proxy_*", "tinyauth-session*", "VouchCookie*"],
    "Cookies that no Pod gets. One `*` may stand for any text",
    list(COOKIE, 16),
  ),
  signInURL: optional("Where a 401 sends a browser, with the way back in `rd`", URL),
  allowPreflight: optional("Lets a CORS preflight pass without auth", BOOLEAN),
  ownership: optional("Admits only a workload's owner, and those it is shared with", emptyIfNull(OWNERSHIP)),
  signOutURL: optional("Where a refused visitor can sign out, with the way back in `rd`", URL),
  recheck: optional(
    "Closes a WebSocket after this long, so that it must pass auth again. From `5s`, and `15m` under `ownership`",
    seconds(5),
  ),
});

/** Names may hold no backslash: once escaped, two names could be equal, and Caddy would reject the write. */
const USER = object({
  name: printable(text("^[^:\\\\]+$", "a name without a colon or backslash", 128)),
  bcrypt: BCRYPT,
});

const BASIC = object({
  users: checked(
    list(USER, 32, { minItems: 1, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] }),
    (users) => new Set(users.map(({ name }) => name)).size === users.length,
    "must not repeat a name",
  ),
});

const ONE_KIND_OF_AUTH = checked(
  object({
    forward: optional("Asks a Service about each request", FORWARD),
    basic: optional("Asks for a name and a password", BASIC),
    none: optional("Admits everyone", EMPTY),
    ignoreOwner: optional("Serves a workload that has an owner or a share without checking them", BOOLEAN),
  }),
  ({ forward, basic, none }) => [forward, basic, none].filter(Boolean).length === 1,
  "must have exactly one of forward, basic and none",
  "[has(self.forward), has(self.basic), has(self.none)].exists_one(set, set)",
);

const AUTH = checked(
  ONE_KIND_OF_AUTH,
  ({ ignoreOwner, forward }) => !(ignoreOwner && forward?.ownership),
  "cannot have both ignoreOwner and forward.ownership",
  "!(has(self.ignoreOwner) && self.ignoreOwner && has(self.forward) && has(self.forward.ownership))",
);

const HEADER_EDITS = object({
  set: orElse({}, optional("Names and values, which are plain text", headerValues(32))),
  remove: orElse([], optional("Names", HEADERS)),
});

/** Caddy's path matcher gives `%`, `?`, `[`, `{` and an inner `*` meanings of their own. */
const PLAIN_PATH = text("^/[A-Za-z0-9._~:@=/-]*[*]?$", "a plain path, which may end in *");

const SLEEP = object({
  after: required("Idle this long, the workload is scaled to zero. From `5s`", seconds(5)),
  ignorePaths: orElse(
    [],
    optional("Paths that neither wake it nor keep it awake. One may end in `*`", list(PLAIN_PATH, 32)),
  ),
  // Knative's activator gives up on a request after five minutes.
  holdFor: defaulted("60s", "How long a request may wait for the Pod, up to `4m`", seconds(1, 240)),
  maxAwake: optional("Open sockets alone keep it awake no longer than this after its last request", seconds(5)),
  together: optional("Its workloads in one namespace sleep and wake as one", BOOLEAN),
  // These two are free text, so that a typo closes no route. hours.ts parses them, and the status reports mistakes.
  awake: optional("Hours in which nothing sleeps, each such as `Mon-Fri 08:30-19:00`", list(freeText(128), 16)),
  timeZone: optional("The IANA name of the zone of those hours. UTC without it", freeText(64)),
});

/** What a policy can set for a route. When several policies apply to a host, each field is merged separately. */
export const POLICY_SETTINGS = {
  auth: optional("Exactly one of `forward`, `basic` and `none: {}`, and perhaps `ignoreOwner: true`", AUTH),
  allowCIDRs: optional("The addresses that may enter. Others get 403", list(CIDR, 64, { minItems: 1 })),
  requestHeaders: optional("Edits to the Pod's request, as in `{set: {X-Team: a}, remove: [X-Debug]}`", HEADER_EDITS),
  responseHeaders: optional("The same for the response", HEADER_EDITS),
  maxRequestBody: optional("A size such as `100Mi`. A larger body gets 413", BYTES),
  startingPage: optional("While no Pod is Ready, answer 503 with a page that reloads itself", BOOLEAN),
  sleep: optional("Scales an idle workload to zero, and wakes it on a request", SLEEP),
};

const TARGET_REF = object({
  group: defaulted("apps", "The API group", oneOf("apps")),
  kind: defaulted("Deployment", "The kind", oneOf("Deployment", "StatefulSet")),
  namespace: optional(
    "Only in POLICY_NAMESPACE: makes an exception to its other policies",
    text(DNS_LABEL, "a namespace", 63),
  ),
  name: required("The workload's name", text("^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", "a workload's name", 253)),
  sectionName: optional("One port only, by number or name", PORT),
});

export const TARGET_REFS = optional(
  "The workloads, as in `[{name: vscode}]`, with `kind: StatefulSet` if need be, or with `sectionName` one port. Without it, all",
  list(TARGET_REF, 32, { minItems: 1 }),
);

const LABEL_KEY = checked(freeText(317), isLabelKey, "must be a label's key");
const LABEL_VALUE = text("^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$", "a label's value", 63);

const REQUIREMENT = checked(
  object({
    key: LABEL_KEY,
    operator: oneOf("In", "NotIn", "Exists", "DoesNotExist"),
    values: orElse([], optional("For In and NotIn", list(LABEL_VALUE, 32))),
  }),
  ({ operator, values }) => operator.endsWith("In") === values.length > 0,
  "must have values for In and NotIn, and for no other operator",
  "self.operator.endsWith('In') == (has(self.values) && size(self.values) > 0)",
);

/** It may not be empty, or a misspelt `matchLabels` that the API server has dropped would select everything. */
export const LABEL_SELECTOR = transformed(
  checked(
    object({
      matchLabels: orElse({}, optional("Labels that all must match", entries(LABEL_KEY, LABEL_VALUE, 16))),
      matchExpressions: orElse([], optional("Requirements that all must hold", list(REQUIREMENT, 16))),
    }),
    ({ matchLabels, matchExpressions }) => matchLabels.length + matchExpressions.length > 0,
    "must have matchLabels or matchExpressions",
    "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
  ),
  ({ matchLabels, matchExpressions }) =>
    [
      ...matchLabels.map(([key, value]) => ({ key, operator: "In", values: [value] })),
      ...matchExpressions.map(({ values, ...rest }) => (values.length > 0 ? { ...rest, values } : rest)),
    ] as Selector,
);

const FIELDS = object({
  targetRefs: TARGET_REFS,
  selector: optional("Chooses workloads by their labels, with `matchLabels` and `matchExpressions`", LABEL_SELECTOR),
  namespaceSelector: optional("Only in POLICY_NAMESPACE: chooses namespaces in the same way", LABEL_SELECTOR),
  enforce: defaulted(false, "Narrower policies cannot change the fields that this one sets", BOOLEAN),
  ...POLICY_SETTINGS,
});

const WHOLE_SLEEPERS = checked(
  FIELDS,
  ({ sleep, targetRefs }) => !sleep || !targetRefs?.some(({ sectionName }) => sectionName),
  "sleep is for whole workloads, so no ref may have a sectionName",
  "!has(self.sleep) || !has(self.targetRefs) || self.targetRefs.all(ref, !has(ref.sectionName))",
);

export const SPEC = checked(
  WHOLE_SLEEPERS,
  ({ selector, targetRefs, enforce }) => !(selector && (targetRefs || enforce)),
  "selector goes with neither targetRefs nor enforce, since tenants write their own labels",
  "!has(self.selector) || !(has(self.targetRefs) || (has(self.enforce) && self.enforce))",
);

/** Durations are in seconds, and sizes in bytes. */
export type PolicySpec = Omit<Parsed<typeof SPEC>, "targetRefs" | "selector" | "namespaceSelector">;
export type Setting = keyof typeof POLICY_SETTINGS;
export type ForwardSpec = Parsed<typeof FORWARD>;
export type BasicAuth = Parsed<typeof BASIC>;
export type HeaderEdits = Parsed<typeof HEADER_EDITS>;
export type Sleep = Parsed<typeof SLEEP>;
export type Ownership = Parsed<typeof OWNERSHIP>;

import { parseSelector } from "../model/selector.ts";
import { parseTemplate } from "./page-template.ts";
import { optional, required, type ValuesOf, withDefault } from "./schema.ts";
import * as is from "./values.ts";

/** The settings of an installation. `caddy-router manifests` puts them in its ConfigMap. */
export const SHARED = {
  baseDomain: required(is.domain, "The domain that hosts are made under"),
  namespaces: required(is.namespaces, "The namespaces whose workloads get routes, comma-separated, or *"),
  namespaceSelector: optional(parseSelector, "Narrows NAMESPACES=* by the namespaces' labels"),
  defaultPort: withDefault(is.port, "8089", "The port of a workload that names none"),
  hostTemplate: withDefault(
    is.hostTemplate,
    is.DEFAULT_HOST_TEMPLATE,
    "How a host is made, perhaps with {namespace}; or a list of them, as in pr-*={name}-{namespace}.{domain}",
  ),
  hostLabel: optional(is.labelKey, "A label whose value, when present, stands in for {name}"),
  labelSelector: withDefault(parseSelector, "", "Narrows the workloads; their Pods need not match it"),
  allowedDomains: withDefault(is.allowedDomains, "", "namespace=domain pairs under which custom hosts may be claimed"),
  policyNamespace: optional(is.dnsLabel, "RoutePolicies in this namespace apply to every namespace"),
  caddyAdminUrl: withDefault(is.adminUrls, "http://localhost:2019", "Caddy's Admin API; several are comma-separated"),
  caddyPodSelector: optional(parseSelector, "Finds Caddy's replicas as Pods, instead of by URL"),
  caddyNamespace: optional(is.dnsLabel, "The namespace of Caddy's Pods, in which nothing is routed"),
  caddyAdminPort: withDefault(is.port, "2019", "The admin port of Caddy's Pods"),
  caddyServerName: withDefault(
    is.matching(/^[\w.-]+$/, "a server's name"),
    "srv0",
    "The HTTP server in Caddy's config",
  ),
  streamCloseDelay: withDefault(
    is.duration,
    "24h",
    "How long a WebSocket lasts: from its start, or without a host table from the next reload",
  ),
  pingSchedule: withDefault(is.schedule, "*/5 * * * *", "When to resync in full, in UTC"),
  staleAfter: withDefault(
    is.staleAfter,
    "15m",
    "How long after a missed ping the host table closes private hosts, or off",
  ),
  routerNamespace: optional(is.dnsLabel, "The function's namespace, which names the installation and holds its Lease"),
  functionUrl: optional(is.functionUrl, "Where Caddy reaches the function; manifests fills it in"),
  sleep: withDefault(is.boolean, "false", "Lets policies scale idle workloads to zero; manifests grants that right"),
  statefulsets: withDefault(
    is.boolean,
    "false",
    "Also routes StatefulSets that ask for it, and lets them sleep; manifests grants the rights",
  ),
  accessLog: withDefault(
    is.boolean,
    "false",
    "Names the workload and the user in Caddy's access log; manifests turns that log on",
  ),
  acmeEmail: optional(
    is.matching(/^[\w.+-]+@[\w.-]+$/, "an email address"),
    "Has the stock Caddy order a certificate for each custom host; manifests sets that up",
  ),
  pageTemplate: optional(parseTemplate, "An HTML file for all our pages; in the ConfigMap, its contents"),
  allowLoopbackUpstreams: withDefault(is.boolean, "false", "Routes to 127.x addresses too, for the sandbox"),
  logLevel: withDefault(
    is.oneOf("debug", "info", "warn", "error", "silent"),
    "info",
    "debug, info, warn, error or silent",
  ),
};

/** The settings of one process. */
export const LOCAL = {
  caddyAdminToken: optional(is.token, "Sent to the Admin API as a bearer token"),
  trustDirectCalls: withDefault(
    is.boolean,
    "false",
    "Tells any caller every name and reason, for func invoke on your own machine",
  ),
  settingsDir: optional(is.anyText, "Folders with one file per setting, comma-separated"),
  kubeconfig: optional(is.anyText, "Without it: the Pod's service account, else ~/.kube/config"),
  serviceAccountDir: withDefault(
    is.anyText,
    "/var/run/secrets/kubernetes.io/serviceaccount",
    "Where the Pod's token and ca.crt are",
  ),
  port: optional(is.port, "The port to listen on; without it, the one in LISTEN_ADDRESS, else 8080"),
  listenAddress: withDefault(is.listenAddress, "::", "The address to listen on, with or without a port"),
};

export const SETTINGS = { ...SHARED, ...LOCAL };

export type Settings = ValuesOf<typeof SETTINGS>;

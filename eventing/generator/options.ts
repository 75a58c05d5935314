import { NAME } from "../../functions/kube/resources.ts";
import { isCidr } from "../../functions/model/addresses.ts";
import { bytesIn, secondsIn, splitList } from "../../functions/model/names.ts";
import { DEFAULT_NAMESPACE } from "../../functions/model/objects.ts";
import { isLabelKey } from "../../functions/model/selector.ts";
import { type Settings, SHARED } from "../../functions/settings/definitions.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import {
  type Layer,
  lookUp,
  optional,
  parseAll,
  repeatable,
  SettingsError,
  type ValuesOf,
  variableOf,
  withDefault,
} from "../../functions/settings/schema.ts";
import * as is from "../../functions/settings/values.ts";
import { CADDY_LABELS, PORTS } from "./names.ts";

const image = is.matching(/^\w[\w./:@-]*$/, "an image reference");
const objectName = is.matching(/^[a-z0-9][a-z0-9.-]*$/, "the name of an object");
const SERVICE_TYPES = { loadbalancer: "LoadBalancer", nodeport: "NodePort", clusterip: "ClusterIP" };
const TRAFFIC_POLICIES = { local: "Local", cluster: "Cluster" };

const ACCESS_MODES = { readwriteonce: "ReadWriteOnce", readwritemany: "ReadWriteMany" };

/** The file goes into a ConfigMap, so it must hold no key. */
const certificates: is.Parser<string> = (pem) => {
  if (!pem.includes("-----BEGIN CERTIFICATE-----") || pem.includes("PRIVATE KEY"))
    throw new Error("must hold certificates in PEM, and no key");
  return pem;
};

const quantity = is.matching(/^\d+(\.\d+)?(m|[kMGT]|[KMGT]i)?$/, "a quantity such as 250m or 512Mi");
const memory = is.matching(/^\d+(\.\d+)?[MG]i?$/, "an amount of memory such as 512Mi or 2Gi");

const whole =
  (least: number, most: number): is.Parser<number> =>
  (text) =>
    /^\d+$/.test(text) && Number(text) >= least && Number(text) <= most
      ? Number(text)
      : is.wrong(text, `a number from ${least} to ${most}`);

const kibibytes: is.Parser<number> = (text) => {
  const amount = /^\d+ *ki?b?$/i.test(text) ? Math.ceil(bytesIn(text) / 1024) : 0;
  return amount >= 8 && amount <= 1024 ? amount : is.wrong(text, "a size from 8Ki to 1024Ki");
};

/** A bare address gets a prefix length, since Caddy's PROXY protocol takes only ranges. */
const cidrs: is.Parser<string[]> = (text) =>
  splitList(text).map((range) => {
    if (!isCidr(range)) is.wrong(range, "an address or a CIDR such as 10.0.0.0/8");
    return range.includes("/") ? range : `${range}/${range.includes(":") ? 128 : 32}`;
  });

/** Reads one `key=value` from each line, since a value may hold commas. */
const pairs =
  (what: string): is.Parser<Record<string, string>> =>
  (text) =>
    Object.fromEntries(
      text
        .split("\n")
        .filter(Boolean)
        .map((line) => {
          const [, key = "", value = ""] = /^\s*([^=]*?)\s*=\s*(.*?)\s*$/.exec(line) ?? [];
          return isLabelKey(key) ? [key, value] : is.wrong(line, `${what} in the form key=value`);
        }),
    );

/** What only the manifests depend on. */
export const INSTALL = {
  image: optional(image, "Also renders the Knative Service with this image, instead of func deploy"),
  crd: withDefault(is.boolean, "true", "Renders the RoutePolicy CRD; false where another installation brings it"),
  broker: optional(objectName, "An existing Broker in the function's namespace, instead of an in-memory one"),
  deadLetterSink: optional(
    is.matching(/^https?:\/\/\S+$/, "an http or https URL"),
    "The URL that gets undeliverable events",
  ),
  stockCaddy: withDefault(is.boolean, "true", "Renders a Caddy; false to bring your own"),
  caddyImage: withDefault(image, "docker.io/library/caddy:2.11.9", "The stock Caddy's image"),
  hostTable: withDefault(
    is.boolean,
    "true",
    "Keeps the hosts in a second container, so that no route change reloads Caddy",
  ),
  caddyReplicas: withDefault(whole(1, 99), "1", "How many"),
  caddyCpuRequest: withDefault(quantity, "100m", "The CPU that each of their containers requests"),
  caddyMemoryRequest: withDefault(memory, "256Mi", "The memory that each container requests"),
  caddyMemoryLimit: withDefault(memory, "2Gi", "The memory at which a container is killed"),
  maxHeaderSize: withDefault(kibibytes, "32Ki", "The most that the headers of a visitor's request may take"),
  caddyDrainSeconds: withDefault(whole(1, 3600), "5", "How long a stopping Caddy takes new connections"),
  caddyUser: withDefault(
    (text) => (text.toLowerCase() === "none" ? undefined : whole(1, 2 ** 31 - 1)(text)),
    "65532",
    "Its user id; none on OpenShift, which assigns one",
  ),
  caddyServiceType: withDefault(
    (text) => SERVICE_TYPES[is.oneOf("loadbalancer", "nodeport", "clusterip")(text)],
    "LoadBalancer",
    "LoadBalancer, NodePort or ClusterIP",
  ),
  caddyServiceAnnotation: repeatable(pairs("an annotation"), "key=value on the Service; may be given several times"),
  externalTrafficPolicy: optional(
    (text) => TRAFFIC_POLICIES[is.oneOf("local", "cluster")(text)],
    "Local or Cluster; without it Local, which keeps the visitor's address",
  ),
  trustedProxies: repeatable(cidrs, "The CIDRs of balancers whose X-Forwarded-For and -Proto are believed"),
  proxyProtocol: withDefault(is.boolean, "false", "Also takes the PROXY protocol from TRUSTED_PROXIES"),
  tls: optional(
    is.oneOf("none", "internal", "secret"),
    "none, internal or secret; without it, secret if TLS_SECRET is set, else none",
  ),
  tlsSecret: repeatable(
    (text) => splitList(text.toLowerCase()).map(objectName),
    "A kubernetes.io/tls Secret, such as a wildcard's; may be given several times",
  ),
  acmeCa: withDefault(
    is.matching(/^https:\/\/[\w.:/~%-]+$/, "an https URL"),
    "https://acme-v02.api.letsencrypt.org/directory",
    "With ACME_EMAIL: the authority's directory",
  ),
  acmeCaRoot: optional(certificates, "A PEM file with the root that this directory is served under"),
  acmeAccessMode: withDefault(
    (text) => ACCESS_MODES[is.oneOf("readwriteonce", "readwritemany")(text)],
    "ReadWriteOnce",
    "Of the claim for certificates; ReadWriteMany allows replicas, and a rollout without an outage",
  ),
  acmeStorageClass: optional(objectName, "Of that claim; without it, the cluster's default"),
  http2: optional(is.boolean, "Also serves HTTP/2; without it, on whenever there are both TLS and a host table"),
  readinessProbe: withDefault(is.boolean, "true", "Keeps a Caddy unready until it has our route"),
  monitoring: withDefault(
    is.boolean,
    "false",
    "Adds Caddy's metrics port, and PodMonitors and alerts for the Prometheus Operator",
  ),
  monitoringLabel: repeatable(
    pairs("a label"),
    "key=value by which your Prometheus selects them; may be given several times",
  ),
  monitoringNamespace: optional(is.dnsLabel, "Your Prometheus's, which alone may then reach the metrics port"),
  runbookUrl: withDefault(
    is.matching(/^[^\s#{}]+$/, "a URL without a fragment"),
    "docs/troubleshooting.md",
    "Where the alerts' links find that page",
  ),
};

export interface Installation extends ValuesOf<typeof INSTALL> {
  namespace: string;
  tls: "none" | "internal" | "secret";
  http2: boolean;
  settings: Settings;
  /** The settings as text, for the ConfigMap. Never the token. */
  data: Record<string, string>;
}

/** Throws a SettingsError with every mistake. */
export function parseInstallation(given: readonly Layer[]): Installation {
  const { values, mistakes } = parseAll(INSTALL, given);
  const namespace = lookUp(given, "ROUTER_NAMESPACE")?.toLowerCase() ?? DEFAULT_NAMESPACE;
  const stock = values.stockCaddy === false ? {} : stockCaddySettings(namespace);
  const layers = [
    { ROUTER_NAMESPACE: namespace },
    stock,
    ...given,
    { FUNCTION_URL: `http://${NAME}.${namespace}.svc` },
  ];
  const tls = values.tls ?? (lookUp(given, "TLS_SECRET") ? "secret" : "none");

  mistakes.push(...mistakesOnCaddy(values.stockCaddy !== false, Object.keys(stock), given));
  if ((tls === "secret") !== Boolean(lookUp(given, "TLS_SECRET")))
    mistakes.push("TLS_SECRET: goes with TLS=secret, and only with it");
  mistakes.push(...contradictions(values, given), ...acmeContradictions(values, given));

  const settings = collecting(mistakes, () => parseSettings(layers));
  if (!settings || mistakes.length > 0) throw new SettingsError(mistakes);
  const data = Object.keys(SHARED)
    .map(variableOf)
    .flatMap((variable) => {
      const text = lookUp(layers, variable);
      return text ? [[variable, text]] : [];
    });
  const chosen = values as ValuesOf<typeof INSTALL>;
  // With no delay, each change is meant to close every socket, which only a reload of the proxy does.
  const hostTable = chosen.hostTable && secondsIn(settings.streamCloseDelay) > 0;
  const http2 = chosen.http2 ?? (hostTable && tls !== "none");
  return { ...chosen, namespace, tls, hostTable, http2, settings, data: Object.fromEntries(data) };
}

/** How to reach the stock Caddy is fixed, and how to reach your own must be given. */
function mistakesOnCaddy(isStock: boolean, fixed: readonly string[], given: readonly Layer[]): string[] {
  if (isStock) {
    const overridden = [...fixed, "CADDY_ADMIN_URL"].filter((variable) => lookUp(given, variable));
    return overridden.map((variable) => `${variable}: is for your own Caddy; add STOCK_CADDY: false`);
  }
  const isNamed = lookUp(given, "CADDY_ADMIN_URL") ?? lookUp(given, "CADDY_POD_SELECTOR");
  return isNamed ? [] : ["CADDY_POD_SELECTOR: it or CADDY_ADMIN_URL is required with your own Caddy"];
}

const FOR_STOCK_CADDY = ["TRUSTED_PROXIES", "CADDY_SERVICE_ANNOTATION", "EXTERNAL_TRAFFIC_POLICY", "ACME_EMAIL"];

function contradictions(values: Partial<ValuesOf<typeof INSTALL>>, given: readonly Layer[]): string[] {
  const { caddyMemoryRequest: request, caddyMemoryLimit: limit } = values;
  const unused = values.stockCaddy === false ? FOR_STOCK_CADDY.filter((variable) => lookUp(given, variable)) : [];
  return [
    ...unused.map((variable) => `${variable}: is for the stock Caddy; set this up in your own`),
    ...["MONITORING_LABEL", "MONITORING_NAMESPACE"].map(
      (variable) => values.monitoring === false && lookUp(given, variable) && `${variable}: needs MONITORING`,
    ),
    values.proxyProtocol &&
      values.trustedProxies?.length === 0 &&
      "PROXY_PROTOCOL: needs TRUSTED_PROXIES, or any visitor could claim any address",
    values.externalTrafficPolicy &&
      values.caddyServiceType === "ClusterIP" &&
      "EXTERNAL_TRAFFIC_POLICY: does not go with CADDY_SERVICE_TYPE=ClusterIP",
    request &&
      limit &&
      bytesIn(request) > bytesIn(limit) &&
      `CADDY_MEMORY_REQUEST: is over CADDY_MEMORY_LIMIT, ${limit}`,
  ].filter((mistake) => typeof mistake === "string");
}

function acmeContradictions(values: Partial<ValuesOf<typeof INSTALL>>, given: readonly Layer[]): string[] {
  if (!lookUp(given, "ACME_EMAIL")) {
    const unused = ["ACME_CA", "ACME_CA_ROOT", "ACME_ACCESS_MODE", "ACME_STORAGE_CLASS"].filter((one) =>
      lookUp(given, one),
    );
    return unused.map((variable) => `${variable}: needs ACME_EMAIL`);
  }
  return [
    !lookUp(given, "TLS_SECRET") && "ACME_EMAIL: needs TLS_SECRET, for the hosts under BASE_DOMAIN",
    Number(values.caddyReplicas) > 1 &&
      values.acmeAccessMode === "ReadWriteOnce" &&
      "CADDY_REPLICAS: several need ACME_ACCESS_MODE=ReadWriteMany, since they share their certificates",
  ].filter((mistake) => typeof mistake === "string");
}

const stockCaddySettings = (namespace: string): Layer => ({
  CADDY_POD_SELECTOR: Object.entries(CADDY_LABELS)
    .map(([key, value]) => `${key}=${value}`)
    .join(","),
  CADDY_NAMESPACE: namespace,
  CADDY_ADMIN_PORT: String(PORTS.admin),
  // Not srv0: Caddy renames servers in random order, so a name that another has by default can overwrite it.
  CADDY_SERVER_NAME: "public",
});

function collecting<T>(mistakes: string[], parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    mistakes.push(...error.mistakes);
    return undefined;
  }
}

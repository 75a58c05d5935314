import { NAME } from "../../functions/kube/resources.ts";
import { type Settings, SHARED } from "../../functions/settings/definitions.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import {
  type Layer,
  lookUp,
  optional,
  parseAll,
  SettingsError,
  type ValuesOf,
  variableOf,
  withDefault,
} from "../../functions/settings/schema.ts";
import * as is from "../../functions/settings/values.ts";
import { CADDY_LABELS, PORTS } from "./names.ts";

export const DEFAULT_NAMESPACE = "caddy-system";

const image = is.matching(/^\w[\w./:@-]*$/, "an image reference");
const objectName = is.matching(/^[a-z0-9][a-z0-9.-]*$/, "the name of an object");
const SERVICE_TYPES = { loadbalancer: "LoadBalancer", nodeport: "NodePort", clusterip: "ClusterIP" };

/** What only the manifests depend on. */
export const INSTALL = {
  image: optional(image, "Also renders the Knative Service with this image, instead of func deploy"),
  broker: optional(objectName, "An existing Broker in the function's namespace, instead of an in-memory one"),
  deadLetterSink: optional(
    is.matching(/^https?:\/\/\S+$/, "an http or https URL"),
    "The URL that gets undeliverable events",
  ),
  pingSchedule: withDefault(
    is.matching(/^(\S+\s+){4}\S+$/, "a cron schedule"),
    "*/5 * * * *",
    "When to resync in full",
  ),
  stockCaddy: withDefault(is.boolean, "true", "Renders a Caddy; false to bring your own"),
  caddyImage: withDefault(image, "caddy:2.11.2", "The stock Caddy's image"),
  caddyReplicas: withDefault(
    (text) => Number(is.matching(/^[1-9]\d?$/, "a number from 1 to 99")(text)),
    "1",
    "How many",
  ),
  caddyServiceType: withDefault(
    (text) => SERVICE_TYPES[is.oneOf("loadbalancer", "nodeport", "clusterip")(text)],
    "LoadBalancer",
    "LoadBalancer, NodePort or ClusterIP",
  ),
  tls: optional(
    is.oneOf("none", "internal", "secret"),
    "none, internal or secret; without it, secret if TLS_SECRET is set, else none",
  ),
  tlsSecret: optional(objectName, "The kubernetes.io/tls Secret that holds a wildcard certificate"),
  http2: withDefault(is.boolean, "false", "Also serves HTTP/2, whose connections can outlive a route or a policy"),
  readinessProbe: withDefault(is.boolean, "true", "Keeps a Caddy unready until it has our route"),
};

export interface Installation extends ValuesOf<typeof INSTALL> {
  namespace: string;
  tls: "none" | "internal" | "secret";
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
  const tls = values.tls ?? (values.tlsSecret ? "secret" : "none");

  for (const variable of [...Object.keys(stock), "CADDY_ADMIN_URL"]) {
    if (values.stockCaddy !== false && lookUp(given, variable))
      mistakes.push(`${variable}: is for your own Caddy; add --no-stock-caddy`);
  }
  if (values.stockCaddy === false && !lookUp(given, "CADDY_ADMIN_URL") && !lookUp(given, "CADDY_POD_SELECTOR")) {
    mistakes.push("CADDY_POD_SELECTOR: it or CADDY_ADMIN_URL is required with your own Caddy");
  }
  if ((tls === "secret") !== Boolean(values.tlsSecret))
    mistakes.push("TLS_SECRET: goes with TLS=secret, and only with it");

  const settings = collecting(mistakes, () => parseSettings(layers));
  if (!settings || mistakes.length > 0) throw new SettingsError(mistakes);
  const data = Object.keys(SHARED)
    .map(variableOf)
    .flatMap((variable) => {
      const text = lookUp(layers, variable);
      return text ? [[variable, text]] : [];
    });
  return { ...(values as ValuesOf<typeof INSTALL>), namespace, tls, settings, data: Object.fromEntries(data) };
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

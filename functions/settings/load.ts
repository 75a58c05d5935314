import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isUnder } from "../model/names.ts";
import { ALL } from "../model/objects.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import { SETTINGS, type Settings } from "./definitions.ts";
import { type Layer, lookUp, parseAll, SettingsError, variableOf } from "./schema.ts";

/** Flags, then the environment, then the files in SETTINGS_DIR. */
export function localLayers(flags: Layer): Layer[] {
  // For a Service named caddy-admin, Kubernetes itself sets CADDY_ADMIN_PORT to tcp://….
  const environment = Object.fromEntries(
    Object.entries(process.env).filter(([, value]) => !value?.startsWith("tcp://")),
  );
  const folders = lookUp([flags, environment], "SETTINGS_DIR")?.split(",") ?? [];
  return [
    withFilesRead(flags),
    withFilesRead({ ...environment, ACME_CA_ROOT: undefined }),
    ...folders.map((folder) => readFolder(folder.trim())),
  ];
}

/** Replaces the paths in PAGE_TEMPLATE and ACME_CA_ROOT, which are relative to `folder`, with the files' contents. */
export function withFilesRead(layer: Layer, folder = "."): Layer {
  const read = (variable: string): string | undefined => {
    const path = lookUp([layer], variable);
    try {
      const text = path && new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(resolve(folder, path)));
      if (path && !text?.trim()) throw new Error(`${path} is empty`);
      return text;
    } catch (error) {
      throw new SettingsError([`${variable}: ${messageOf(error)}`]);
    }
  };
  return { ...layer, PAGE_TEMPLATE: read("PAGE_TEMPLATE"), ACME_CA_ROOT: read("ACME_CA_ROOT") };
}

/** A missing folder is empty, since `func run` mounts no volumes. */
function readFolder(folder: string): Layer {
  const read = (variable: string): string | undefined => {
    try {
      return readFileSync(join(folder, variable), "utf8");
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
      throw new SettingsError([`SETTINGS_DIR: ${messageOf(error)}`]);
    }
  };
  const variables = folder ? Object.keys(SETTINGS).map(variableOf) : [];
  return Object.fromEntries(variables.map((variable) => [variable, read(variable)]));
}

/** Throws a SettingsError with every mistake. */
export function parseSettings(layers: readonly Layer[], isCommand = false): Settings {
  const { values, mistakes } = parseAll(SETTINGS, layers);
  // A URL overrides a selector from a later layer, as when the CLI goes through a port-forward.
  const caddyLayer = layers.find((layer) => layer.CADDY_POD_SELECTOR?.trim() || layer.CADDY_ADMIN_URL?.trim());
  if (!caddyLayer?.CADDY_POD_SELECTOR?.trim()) values.caddyPodSelector = undefined;
  // A command may name some of the namespaces that the installed selector takes in.
  const narrowest = layers.find((layer) => layer.NAMESPACES?.trim() || layer.NAMESPACE_SELECTOR?.trim());
  const narrowsSelector = isCommand && !narrowest?.NAMESPACE_SELECTOR?.trim();
  mistakes.push(...contradictions(values, narrowsSelector));
  if (mistakes.length > 0) throw new SettingsError(mistakes);
  return values as Settings;
}

function contradictions(values: Partial<Settings>, narrowsSelector: boolean): string[] {
  const { caddyPodSelector, caddyNamespace, namespaces, baseDomain, allowedDomains = [] } = values;
  const underBase = allowedDomains.filter(({ domain }) => baseDomain && isUnder(domain, baseDomain));
  return [
    values.namespaceSelector &&
      !narrowsSelector &&
      namespaces &&
      !namespaces.includes(ALL) &&
      "NAMESPACE_SELECTOR: goes only with NAMESPACES=*",
    values.sleep && !(values.functionUrl && values.routerNamespace) && "SLEEP: needs FUNCTION_URL and ROUTER_NAMESPACE",
    caddyPodSelector?.length === 0 && "CADDY_POD_SELECTOR: selects every Pod",
    caddyPodSelector && !caddyNamespace && "CADDY_NAMESPACE: is required with CADDY_POD_SELECTOR",
    namespaces?.includes(caddyNamespace ?? "") &&
      "CADDY_NAMESPACE: must not be one of NAMESPACES, since its Pods get the admin token",
    ...underBase.map(
      ({ domain }) => `ALLOWED_DOMAINS: ${domain} is under BASE_DOMAIN, where hosts follow from names alone`,
    ),
  ].filter((mistake) => typeof mistake === "string");
}

const POLL_MS = 1_000;

/** Polls, because a mounted ConfigMap changes by a swap of links that file watchers miss. Returns a way to stop. */
export function watchSettings(
  initial: Settings,
  load: () => Settings,
  log: Log,
  onChange: (next: Settings) => void,
): () => void {
  let current = initial;
  let complaint: string | undefined;
  const poll = (): void => {
    let next = current;
    try {
      next = load();
      complaint = undefined;
    } catch (error) {
      if (complaint !== messageOf(error))
        log.error(`Keeping the old settings, because the new are wrong: ${messageOf(error)}`);
      complaint = messageOf(error);
    }
    if (isDeepStrictEqual(next, current)) return;
    current = next;
    onChange(next);
  };
  const timer = initial.settingsDir ? setInterval(poll, POLL_MS) : undefined;
  return () => clearInterval(timer);
}

import { closest, distance } from "fastest-levenshtein";
import type { Labels, UnknownAnnotation, Workload } from "./objects.ts";
import { quote, type Reason, type Refusal, refuse } from "./reasons.ts";

const ANNOTATION_PREFIX = "gitspace.caddy.";

/** The annotations that users write and the function reads. */
export const READ = {
  port: "gitspace.caddy.default.port",
  enabled: "gitspace.caddy.enabled",
  mode: "gitspace.caddy.mode",
  service: "gitspace.caddy.service",
  ports: "gitspace.caddy.ports",
  hosts: "gitspace.caddy.hosts",
  protocol: "gitspace.caddy.protocol",
  owner: "gitspace.caddy.owner",
  share: "gitspace.caddy.share",
  keepAwake: "gitspace.caddy.keep-awake",
  paths: "gitspace.caddy.paths",
  pathsFrom: "gitspace.caddy.paths-from",
} as const;

/** The annotations that the function writes. */
export const WRITTEN = {
  url: "gitspace.caddy.route.url",
  id: "gitspace.caddy.route.id",
  syncedAt: "gitspace.caddy.route.synced-at",
  reason: "gitspace.caddy.route.reason",
  sleepingReplicas: "gitspace.caddy.sleep.replicas",
} as const;

type Name = keyof typeof READ;
type Annotated = Pick<Workload, "annotations">;

/** Each annotation's maximum length, and the reason that a longer value gets. Kubernetes itself allows 256 KiB. */
const LIMITS: Record<Name, [number, Reason]> = {
  port: [256, "InvalidPort"],
  enabled: [256, "InvalidAnnotation"],
  mode: [256, "InvalidAnnotation"],
  service: [256, "InvalidAnnotation"],
  ports: [2_048, "InvalidPort"],
  hosts: [8_192, "InvalidHost"],
  protocol: [2_048, "InvalidAnnotation"],
  owner: [256, "InvalidAnnotation"],
  share: [2_048, "InvalidAnnotation"],
  keepAwake: [256, "InvalidAnnotation"],
  paths: [8_192, "InvalidPath"],
  pathsFrom: [2_048, "InvalidAnnotation"],
};

const textOf = (workload: Annotated, name: Name): string => workload.annotations[READ[name]]?.trim() ?? "";

/** The refusal for the first of these annotations that is over its limit. */
export function tooLong(workload: Annotated, ...names: Name[]): Refusal | undefined {
  const name = names.find((one) => textOf(workload, one).length > LIMITS[one][0]);
  return name && refuse(LIMITS[name][1], `${READ[name]} is longer than ${LIMITS[name][0]} characters.`);
}

/** Reads an annotation. A value that is too long counts as absent, as does a blank one, which templates often leave. */
export const annotation = (workload: Annotated, name: Name): string | undefined =>
  (!tooLong(workload, name) && textOf(workload, name)) || undefined;

/** Longer than anything that we write. */
const WRITTEN_LIMIT = 1_024;

const LIMIT_BY_KEY = new Map<string, number>([
  ...Object.entries(READ).map(([name, key]) => [key, LIMITS[name as Name][0]] as const),
  ...Object.values(WRITTEN).map((key) => [key, WRITTEN_LIMIT] as const),
]);

/** What we keep of an object's annotations: those with these keys, each cut to just over its limit. */
export function keptAnnotations(annotations: Labels = {}, keys: Iterable<string> = LIMIT_BY_KEY.keys()): Labels {
  const kept: Record<string, string> = {};
  for (const key of keys) {
    const [text, limit = 0] = [annotations[key], LIMIT_BY_KEY.get(key)];
    if (text !== undefined) kept[key] = text.length > limit ? cut(text.trim(), limit) : text;
  }
  return kept;
}

/** It makes a copy, since a slice would keep the whole text in memory. */
const cut = (text: string, limit: number): string =>
  structuredClone(text.length > limit ? `${text.slice(0, limit)}…` : text);

const KNOWN: readonly string[] = Object.values(READ);
const WRITTEN_KEYS: readonly string[] = Object.values(WRITTEN);
const MAX_TYPOS = 2;
const MAX_REPORTED = 5;

const tidy = (key: string): string => key.toLowerCase().replace(/[/_]/g, ".");

const ENDS_IN_OWNER_OR_SHARE = /gitspace.*\.(own|onw|shar)[a-z]*$/;

/** Whether the key is one of the annotations that users write, or a misspelling of one. */
export function seemsOurs(key: string): boolean {
  if (!/gits|cad/i.test(key) || WRITTEN_KEYS.includes(key)) return false;
  if (ENDS_IN_OWNER_OR_SHARE.test(tidy(key))) return true;
  return tidy(key).startsWith(ANNOTATION_PREFIX) || KNOWN.some((known) => distance(tidy(key), known) <= MAX_TYPOS);
}

/** Whether a key that seems ours is the owner or share annotation, or a misspelling of one. A typo must not leave a host open. */
export const isOwnerOrShare = (key: string): boolean =>
  /[.-](own|onw|shar)/.test(tidy(key)) ||
  [READ.owner, READ.share].some((known) => distance(tidy(key), known) <= MAX_TYPOS);

/** Of the keys that seem ours, those that have no effect where or as they are written. */
export const unknownAmong = (keys: readonly UnknownAnnotation[]): UnknownAnnotation[] =>
  keys.filter(({ key, place }) => !(place === "metadata.annotations" && KNOWN.includes(key))).slice(0, MAX_REPORTED);

/** Suggests the key that was meant. `gitspace.caddy.port` is closest to `.ports`, but usually means the main port. */
const meantBy = (key: string): string =>
  tidy(key) === `${ANNOTATION_PREFIX}port` ? READ.port : closest(tidy(key), KNOWN);

export const unknownAnnotationRefusal = ({ key, place }: UnknownAnnotation): Refusal =>
  refuse(
    "UnknownAnnotation",
    `${quote(key)} in ${place} has no effect. Did you mean ${meantBy(key)} in the workload's own metadata.annotations?`,
  );

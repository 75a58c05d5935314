import { closest, distance } from "fastest-levenshtein";
import { ANNOTATION_PREFIX, READ, WRITTEN } from "./annotations.ts";
import type { Labels, UnknownAnnotation } from "./model.ts";
import { quote, type Refusal, refuse } from "./reasons.ts";

const KNOWN: readonly string[] = Object.values(READ);
const WRITTEN_KEYS: readonly string[] = Object.values(WRITTEN);
const MAX_TYPOS = 2;
const MAX_REPORTED = 5;

const tidy = (key: string): string => key.toLowerCase().replace(/[/_]/g, ".");

const ENDS_IN_OWNER_OR_SHARE = /gitspace.*\.(own|onw|shar)[a-z]*$/;

function seemsOurs(key: string): boolean {
  if (!/gits|cad/i.test(key) || WRITTEN_KEYS.includes(key)) return false;
  if (ENDS_IN_OWNER_OR_SHARE.test(tidy(key))) return true;
  return tidy(key).startsWith(ANNOTATION_PREFIX) || KNOWN.some((known) => distance(tidy(key), known) <= MAX_TYPOS);
}

/** Whether a key names an owner or a share, or seems meant to. A slip in such a key must not leave a host open. */
export const isOwnerOrShare = (key: string): boolean =>
  seemsOurs(key) &&
  (/[.-](own|onw|shar)/.test(tidy(key)) ||
    [READ.owner, READ.share].some((known) => distance(tidy(key), known) <= MAX_TYPOS));

/** The keys that seem meant for us, and have no effect where or as they are written. */
export const unknownAnnotationsIn = (
  places: Record<UnknownAnnotation["place"], Labels | undefined>,
): UnknownAnnotation[] =>
  Object.entries(places)
    .flatMap(([place, keys]) => Object.keys(keys ?? {}).map((key) => ({ key, place }) as UnknownAnnotation))
    .filter(({ key, place }) => seemsOurs(key) && !(place === "metadata.annotations" && KNOWN.includes(key)))
    .slice(0, MAX_REPORTED);

/** `gitspace.caddy.port` is fewer letters from `.ports`, but far more often means the main port. */
const meantBy = (key: string): string =>
  tidy(key) === `${ANNOTATION_PREFIX}port` ? READ.port : closest(tidy(key), KNOWN);

export const unknownAnnotationRefusal = ({ key, place }: UnknownAnnotation): Refusal =>
  refuse(
    "UnknownAnnotation",
    `${quote(key)} in ${place} has no effect. Did you mean ${meantBy(key)} in the Deployment's own metadata.annotations?`,
  );

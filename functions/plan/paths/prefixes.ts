/** Reads the annotation that leads prefixes of a Deployment's hosts to other Deployments. */
import { annotation, READ, tooLong } from "../annotations.ts";
import type { Deployment } from "../model.ts";
import { isObjectName, type PortRef, parsePort } from "../names.ts";
import { quote, type Refusal, refuse } from "../reasons.ts";

const MAX_PATHS = 20;
export const MAX_PREFIX_LENGTH = 128;

export interface Prefix {
  /** Whole segments, with a slash before each. */
  path: string;
  /** Absent if it cannot be read. The prefix then leads nowhere, and not to the host's own Deployment. */
  target: { name: string; port: PortRef | undefined } | undefined;
}

/** No character of it means anything in a URL, a pattern's class or an `@id`, and no segment is only dots. */
export const isPrefix = (path: string): boolean =>
  path.length <= MAX_PREFIX_LENGTH && /^(\/(?!\.+(\/|$))[\w.-]+)+$/.test(path);

/** Reads `/api=api, /hooks=api:8081`. A mistake costs no other entry its effect. */
export function prefixesOf(deployment: Deployment): { prefixes: Prefix[]; mistakes: Refusal[] } {
  const entries = (annotation(deployment, "paths") ?? "")
    .replace(/\s*([=:])(?:\s+(?![\s/]))?/g, "$1")
    .split(/[\s,;]+/)
    .filter(Boolean);
  const prefixes: Prefix[] = [];
  const mistakes = [tooLong(deployment, "paths", "pathsFrom") ?? []].flat();
  const note = (entry: string, fault: string): unknown =>
    mistakes.push(refuse("InvalidPath", `${quote(entry)} in ${READ.paths} ${fault}.`));
  for (const entry of entries.slice(0, MAX_PATHS)) {
    const prefix = parseEntry(entry);
    if (!isPrefix(prefix.path)) {
      note(entry, `needs a prefix such as /api, of up to ${MAX_PREFIX_LENGTH} letters, digits and the marks / . _ -`);
    } else if (prefixes.some(({ path }) => path === prefix.path)) note(entry, "repeats a prefix");
    else {
      prefixes.push(prefix);
      if (!prefix.target) note(entry, "does not end in =NAME or =NAME:PORT");
    }
  }
  if (entries.length > MAX_PATHS)
    note(String(entries[MAX_PATHS]), `and those after it are past the limit of ${MAX_PATHS}`);
  return { prefixes, mistakes };
}

function parseEntry(entry: string): Prefix {
  const [, typed = "", name = "", portText] = /^([^=]*)=?([^:]*)(?::(.*))?$/.exec(entry) ?? [];
  const port = portText === undefined ? undefined : parsePort(portText);
  const isReadable = isObjectName(name.toLowerCase()) && (portText === undefined || port !== undefined);
  return {
    path: `/${typed.replace(/^\/|\/\*?$/g, "")}`,
    target: isReadable ? { name: name.toLowerCase(), port } : undefined,
  };
}

import type { Claim } from "./claims.ts";
import { keyOf, type Rules } from "./model.ts";
import { ALL, NOTHING, type Scope, scopeOf } from "./scope.ts";

/** Past this many names in a namespace, one list of everyone's metadata is cheaper. */
const MAX_NAMES = 16;

const EVERY_CLAIM: Scope = scopeOf({ claims: true });

/**
 * What must be read to know that nobody has a stronger claim on these hosts. Stopped holders are not in Caddy,
 * so in general that is every Deployment's metadata. But a main host that comes from a name alone can only be
 * held by a Deployment of the same name, give or take dots for hyphens.
 */
export function rivalsOf(claims: readonly Claim[], rules: Rules): Scope {
  if (claims.length === 0) return NOTHING;
  const labels = rules.hostTemplate.split(".");
  const perNamespace = labels.includes("{namespace}");
  const byName =
    !rules.hostLabel &&
    (perNamespace || !(rules.hostTemplate.includes("{namespace}") || rules.namespaces.includes(ALL))) &&
    claims.every(({ main }) => main) &&
    claims.reduce((count, { claimant }) => count + 2 ** (claimant.name.split(/[.-]/).length - 1), 0) <= MAX_NAMES;
  if (!byName) return EVERY_CLAIM;

  const keys = claims.flatMap(({ claimant }) =>
    (perNamespace ? [claimant.namespace] : rules.namespaces).flatMap((namespace) =>
      spellings(claimant.name).map((name) => keyOf({ namespace, name })),
    ),
  );
  return scopeOf({ keys });
}

const spellings = (name: string): string[] =>
  name
    .split(/[.-]/)
    .map((part) => [part])
    .reduce((heads, [part]) => heads.flatMap((head) => [`${head}-${part}`, `${head}.${part}`]));

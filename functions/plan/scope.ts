import { type Key, namespaceOf } from "./model.ts";

/** Stands for every namespace. */
export const ALL = "*";

/** What a pass looks at. */
export interface Scope {
  /** Whole namespaces, or `ALL`. */
  namespaces: ReadonlySet<string>;
  /** Single Deployments. */
  keys: ReadonlySet<Key>;
  /** Pod addresses: whichever routes point at them. */
  addresses: ReadonlySet<string>;
  /** Every Deployment's claims. */
  claims: boolean;
}

interface Parts {
  namespaces?: Iterable<string>;
  keys?: Iterable<Key>;
  addresses?: Iterable<string>;
  claims?: boolean;
}

export const scopeOf = ({ namespaces, keys, addresses, claims = false }: Parts): Scope => ({
  namespaces: new Set(namespaces),
  keys: new Set(keys),
  addresses: new Set(addresses),
  claims,
});

export const NOTHING: Scope = scopeOf({});
export const EVERYTHING: Scope = scopeOf({ namespaces: [ALL] });

export const union = (scopes: readonly Scope[]): Scope =>
  scopeOf({
    namespaces: scopes.flatMap((scope) => [...scope.namespaces]),
    keys: scopes.flatMap((scope) => [...scope.keys]),
    addresses: scopes.flatMap((scope) => [...scope.addresses]),
    claims: scopes.some((scope) => scope.claims),
  });

export const isEmpty = (scope: Scope): boolean =>
  scope.namespaces.size + scope.keys.size + scope.addresses.size === 0 && !scope.claims;

export const isEverything = (scope: Scope): boolean => scope.namespaces.has(ALL);

export const includesNamespace = (scope: Scope, namespace: string): boolean =>
  isEverything(scope) || scope.namespaces.has(namespace);

export const includes = (scope: Scope, key: Key): boolean =>
  scope.keys.has(key) || includesNamespace(scope, namespaceOf(key));

/** Whether any part of the scope lies in the namespace. */
export const touches = (scope: Scope, namespace: string): boolean =>
  namespace === ALL ||
  includesNamespace(scope, namespace) ||
  [...scope.keys].some((key) => namespaceOf(key) === namespace);

export const overlaps = (a: Scope, b: Scope): boolean =>
  [...a.namespaces].some((namespace) => touches(b, namespace)) || [...a.keys].some((key) => includes(b, key));

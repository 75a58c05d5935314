import { type CaddyRoute, type Handler, subroute, VARS, varIs, when } from "./json.ts";

/** A subroute costs each request time for every route in it, so more lists than this form a tree. */
const FAN_OUT = 10;

interface Branch {
  indexes: string[];
  handlers: Handler[];
}

/** Routes that run, of one list of handlers for each route config, that of the request's host. Equal lists merge. */
export function dispatch(lists: readonly Handler[][]): CaddyRoute[] {
  const branches = new Map<string, Branch>();
  for (const [index, handlers] of lists.entries()) {
    const text = JSON.stringify(handlers);
    const branch = branches.get(text) ?? { indexes: [], handlers };
    branch.indexes.push(String(index));
    if (handlers.length > 0) branches.set(text, branch);
  }
  return routesFor([...branches.values()]);
}

function routesFor(branches: readonly Branch[]): CaddyRoute[] {
  const merge = (part: Branch[]): Branch => ({
    indexes: part.flatMap(({ indexes }) => indexes),
    handlers: [subroute(...routesFor(part))],
  });
  const level =
    branches.length > FAN_OUT
      ? split(branches, Math.min(FAN_OUT, Math.ceil(branches.length / FAN_OUT))).map(merge)
      : branches;
  return level.map(({ indexes, handlers }) => when(varIs(VARS.config, ...indexes), ...handlers));
}

/** Into so many parts of nearly one size. */
export function split<T>(items: readonly T[], count: number): T[][] {
  const boundary = (index: number): number => Math.floor((index * items.length) / count);
  return Array.from({ length: count }, (_, index) => items.slice(boundary(index), boundary(index + 1)));
}

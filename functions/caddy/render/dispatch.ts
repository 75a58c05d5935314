import { type CaddyRoute, type Handler, subroute, VARS, varIs, when } from "./json.ts";

/** A subroute costs each request time for every route in it, so more lists than this form a tree. */
const FAN_OUT = 10;

interface Branch {
  ids: string[];
  handlers: Handler[];
}

/** Routes that run, of one list of handlers for each config id, that of the request's host. Equal lists merge. */
export function dispatch(lists: ReadonlyArray<[id: string, handlers: Handler[]]>): CaddyRoute[] {
  const branches = new Map<string, Branch>();
  for (const [id, handlers] of lists) {
    const text = JSON.stringify(handlers);
    const branch = branches.get(text) ?? { ids: [], handlers };
    branch.ids.push(id);
    if (handlers.length > 0) branches.set(text, branch);
  }
  return routesFor([...branches.values()]);
}

function routesFor(branches: readonly Branch[]): CaddyRoute[] {
  const merge = (part: Branch[]): Branch => ({
    ids: part.flatMap(({ ids }) => ids),
    handlers: [subroute(...routesFor(part))],
  });
  const level =
    branches.length > FAN_OUT
      ? split(branches, Math.min(FAN_OUT, Math.ceil(branches.length / FAN_OUT))).map(merge)
      : branches;
  return level.map(({ ids, handlers }) => when(varIs(VARS.config, ...ids), ...handlers));
}

/** Into so many parts of nearly one size. */
export function split<T>(items: readonly T[], count: number): T[][] {
  const boundary = (index: number): number => Math.floor((index * items.length) / count);
  return Array.from({ length: count }, (_, index) => items.slice(boundary(index), boundary(index + 1)));
}

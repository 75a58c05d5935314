import { isUpstream } from "../plan/addresses.ts";
import { isHost } from "../plan/names.ts";
import { ownerOf, type Route, type Table } from "../plan/table.ts";
import type { CaddyRoute } from "./json.ts";
import { MEMO_ID, type Memo, parseMemo, type Stamp } from "./memo.ts";
import type { Mapping } from "./render.ts";

/** Reads back what `renderRoute` wrote. A mapping that we could not have written is left out. */
export function parseRoute(ours: CaddyRoute | undefined): { table: Table; stamp: Stamp } | undefined {
  const outer = ours?.handle ?? [];
  const handlers = [...outer, ...outer.flatMap(({ routes }) => routes ?? []).flatMap(({ handle }) => handle ?? [])];
  const memo = parseMemo(handlers.find((handler) => handler["@id"] === MEMO_ID));
  if (!memo) return undefined;

  const byHost = new Map<string, Route>();
  for (const mapping of handlers.flatMap(({ mappings }) => (mappings ?? []) as Array<Partial<Mapping>>)) {
    const route = parseMapping(mapping, memo);
    if (route) byHost.set(route.host, route);
  }
  return {
    table: { routes: [...byHost.values()], contests: memo.contests },
    stamp: { revision: memo.revision, pending: memo.pending },
  };
}

function parseMapping({ "@id": id = "", input = "", outputs = [] }: Partial<Mapping>, memo: Memo): Route | undefined {
  const [upstream, chain] = outputs;
  const host = input.replace(/^\.+/, "");
  const owner = ownerOf(id);
  const handling = memo.chains[Number(chain)];
  if (!owner || !handling || !isHost(host) || typeof upstream !== "string") return undefined;
  const sound = handling.answer === "proxy" ? isUpstream(upstream) : upstream === "";
  return sound ? { id, host, owner, upstream, handling } : undefined;
}

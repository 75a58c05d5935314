// What a replica does for visitors. All of it comes from the rendered handlers, and none from our metadata.
import { objectsIn } from "./caddy-process.ts";
import { visit } from "./visit.ts";
import { ALLOWED_RANGE } from "./workloads.ts";

/** What a visitor to one host gets. */
export interface Served {
  id: string;
  host: string;
  address: string;
  port: number;
  /** Only a policy's range of addresses is admitted. */
  guarded: boolean;
  /** The owner gets in, and someone else who is signed in does not. */
  checksOwner: boolean;
}

export type CaddyState = ReturnType<typeof stateOf>;

const STRANGERS = "203.0.113.0/24";
const PROBE = { host: "ready.caddy-router.invalid", range: STRANGERS };

export function stateOf(proxy, table) {
  const [inProxy, inTable] = [proxy, table].map((routes) => [...objectsIn(routes)].map(([object]) => object));
  const usesTable = inProxy.some(({ dial }) => dial?.startsWith("unix/"));
  const answerTo = (host: string, range = STRANGERS, user = "dev") => visit(proxy, { host, range, user }, table);
  const served = rowsAmong(usesTable ? inTable : inProxy).flatMap(({ id, host }): Served[] => {
    const [address, port] = answerTo(host, ALLOWED_RANGE).upstream?.split(":") ?? [];
    if (!address) return [];
    const checksOwner = !answerTo(host, ALLOWED_RANGE, "outsider").upstream;
    return [{ id, host, address, port: Number(port), guarded: !answerTo(host).upstream, checksOwner }];
  });
  return {
    proxy,
    table,
    usesTable,
    served,
    ready: visit(proxy, PROBE, table).status === 200,
    tableRows: rowsAmong(inTable),
    /** The config ids that the proxy has handlers for. */
    configIds: new Set<string>(inProxy.flatMap(({ vars }) => vars?.caddy_router_config ?? []).filter(Boolean)),
    /** The one setting in which instances differ. */
    streamCloseDelay: inProxy.find((object) => object.stream_close_delay)?.stream_close_delay,
    answerTo,
  };
}

function rowsAmong(objects): Array<{ id: string; host: string; configId: string | undefined }> {
  const configs = objects.find(({ mappings, destinations }) => mappings && destinations[0] === "{caddy_router_config}");
  return objects
    .filter((object) => object["@id"]?.startsWith("k8s-"))
    .map(({ "@id": id, input: host, outputs: [, index] }) => ({
      id,
      host,
      configId: configs?.mappings.find(({ input }) => input === index)?.outputs[0],
    }));
}

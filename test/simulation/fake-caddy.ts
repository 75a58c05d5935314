import { CaddyProcess } from "./caddy-process.ts";
import { type CaddyState, stateOf } from "./caddy-state.ts";

export const CADDY_KINDS = ["inline", "table"] as const;
export type CaddyKind = (typeof CADDY_KINDS)[number];
export type ProcessName = "proxy" | "table";

export const OPERATOR_ROUTES = [
  { match: [{ host: ["status.example.com"] }], handle: [{ handler: "static_response", body: "status" }] },
  { handle: [{ handler: "static_response", status_code: 404 }] },
];

/** The site that leads to both Admin APIs, and tells the function that there is a table. */
const ADMIN_SITE = { routes: [{ handle: [{ handler: "vars", caddy_router_table: "unix//run/lookup.sock" }] }] };
const EMPTY_TABLE = { routes: [{ handle: [{ handler: "static_response", status_code: 503 }] }] };

export const processAt = (path: string): ProcessName => (path.startsWith("/table/") ? "table" : "proxy");

/** One Caddy replica in memory: a proxy, and perhaps its host table. */
export class FakeCaddy {
  /** A new object after each write and each restart. */
  state: CaddyState;
  readonly #processes: { proxy: CaddyProcess; table?: CaddyProcess };

  constructor(kind: CaddyKind = "inline") {
    const srv0 = { routes: OPERATOR_ROUTES };
    this.#processes =
      kind === "table"
        ? { proxy: new CaddyProcess({ srv0, admin: ADMIN_SITE }), table: new CaddyProcess({ table: EMPTY_TABLE }) }
        : { proxy: new CaddyProcess({ srv0 }) };
    this.#noteState();
  }

  /** The process goes back to its Caddyfile, which lacks our routes. */
  restart(name: ProcessName) {
    this.#processes[name].restart();
    this.#noteState();
  }

  answer(request) {
    const process = this.#processes[processAt(request.path)];
    const { config } = process;
    const answer = process.answer({ ...request, path: request.path.replace(/^\/table/, "") });
    if (process.config !== config) this.#noteState();
    return answer;
  }

  #noteState() {
    const { proxy, table } = this.#processes;
    this.state = stateOf(
      proxy.config.apps.http.servers.srv0.routes,
      table?.config.apps.http.servers.table.routes ?? [],
    );
  }
}

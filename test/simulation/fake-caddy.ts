import { createHash } from "node:crypto";
import { response } from "./response.ts";
import { ALLOWED_RANGE } from "./workloads.ts";

const SERVER = "/config/apps/http/servers/srv0";

export const OPERATOR_ROUTES = [
  { match: [{ host: ["status.example.com"] }], handle: [{ handler: "static_response", body: "status" }] },
  { handle: [{ handler: "static_response", status_code: 404 }] },
];

/** What a visitor to one host gets. */
export interface Served {
  id: string;
  host: string;
  address: string;
  port: number;
  /** Only a policy's range of addresses is admitted. */
  guarded: boolean;
}

/** Caddy's Admin API in memory. As in Caddy, an ETag is a hash of the content. */
export class FakeCaddy {
  server;
  served: Served[];
  #text: string;
  #etag: string;

  constructor() {
    this.reload();
  }

  /** Goes back to the Caddyfile, which lacks our route. */
  reload() {
    this.#load({ routes: OPERATOR_ROUTES });
  }

  answer({ method, path, headers, body = undefined }) {
    if (path.startsWith("/id/")) {
      const revision = /"revision":("[^"]*")/.exec(this.#text)?.[1];
      return response(revision ? 200 : 404, revision);
    }
    const text = path === SERVER ? this.#text : `{"apps":{"http":{"servers":{"srv0":${this.#text}}}}}`;
    if (method === "GET") return response(200, text, { etag: this.#etag });
    if (headers["if-match"] && headers["if-match"] !== this.#etag) return response(412);
    this.#load(path === SERVER ? JSON.parse(body) : { routes: this.server.routes.with(0, JSON.parse(body)) });
    return response(200);
  }

  #load(server) {
    this.server = server;
    this.served = servedBy(server.routes.find((route) => route["@id"] === "caddy-router")?.handle ?? []);
    this.#text = JSON.stringify(server);
    this.#etag = `"${SERVER} ${createHash("md5").update(this.#text).digest("hex")}"`;
  }
}

function servedBy(handlers): Served[] {
  const steps = handlers.flatMap(({ routes }) => routes ?? []);
  return handlers
    .flatMap(({ mappings }) => mappings ?? [])
    .map(({ "@id": id, input: host, outputs: [upstream, config] }) => {
      const [address, port] = upstream.split(":");
      const own = steps.filter(({ match }) => match?.[0].vars?.caddy_router_chain?.includes(config));
      return { id, host, address, port: Number(port), guarded: JSON.stringify(own).includes(ALLOWED_RANGE) };
    });
}

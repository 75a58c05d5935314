import { createHash } from "node:crypto";
import { json, response } from "./response.ts";

const stepsOf = (path: string) => path.split("/").filter(Boolean);

/** Each object in a config, with its path. */
export function* objectsIn(value, path = "/config") {
  if (typeof value !== "object" || value === null) return;
  yield [value, path];
  for (const [key, inner] of Object.entries(value)) yield* objectsIn(inner, `${path}/${key}`);
}

const replaced = (value, [step, ...rest]: string[], inner) =>
  step === undefined
    ? inner
    : Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [step]: replaced(value[step], rest, inner) });

/** The Admin API of one Caddy process. As in Caddy, an ETag is a path and a hash of what is there. */
export class CaddyProcess {
  /** Each write makes a new object. */
  config;
  readonly #caddyfile: object;

  constructor(servers: object) {
    this.#caddyfile = { apps: { http: { servers } } };
    this.restart();
  }

  restart() {
    this.config = this.#caddyfile;
  }

  answer({ method, path: asked, headers, body = undefined }) {
    if (asked === "/adapt") return json(200, {});
    const path = asked.replace(/^\/id\/([^/]+)/, (_, id) => this.#pathOf(id) ?? "/nowhere");
    if (this.#at(path) === undefined) return json(404, { error: `unknown path ${asked}` });
    if (method === "GET") return response(200, JSON.stringify(this.#at(path)), { etag: this.#etagOf(path) });

    // The tag of any path can guard a write to any other.
    const [, guarded] = /^"(\S+) /.exec(headers["if-match"]) ?? [];
    if (guarded && this.#at(guarded) === undefined) return json(500, { error: `invalid traversal path ${guarded}` });
    if (guarded && this.#etagOf(guarded) !== headers["if-match"]) return response(412);
    this.config = replaced(this.config, stepsOf(path).slice(1), JSON.parse(body));
    return response(200);
  }

  #at(path: string) {
    return stepsOf(path).reduce((value, step) => value?.[step], { config: this.config });
  }

  #etagOf(path: string) {
    const text = JSON.stringify(this.#at(path));
    return `"${path} ${createHash("md5").update(text).digest("hex")}"`;
  }

  #pathOf(id: string): string | undefined {
    for (const [object, path] of objectsIn(this.config)) if (object["@id"] === id) return path;
  }
}

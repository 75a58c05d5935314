import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { call, type Options } from "./http.ts";
import { mustRun, type Process, start, temporaryFolder } from "./processes.ts";
import { program } from "./programs.ts";
import { until } from "./waiting.ts";

/** A real Caddy, with its own storage. */
export class CaddyProcess {
  readonly folder = temporaryFolder();
  /** Its Admin API on localhost, which needs no token. A host table's is a socket's path. */
  readonly adminUrl: string;
  /** Where visitors reach it. */
  readonly url: string;
  program = program("caddy");
  process: Process;
  /** The other container of its Pod. */
  table: CaddyProcess | undefined;
  /** How often it has loaded a config. */
  loads = 0;
  readonly #env: Record<string, string>;
  readonly #file = join(this.folder, "Caddyfile");
  #reloadedAt = 0;

  constructor(caddyfile: string, adminUrl: string, url: string, env = {}) {
    this.#env = env;
    this.adminUrl = adminUrl;
    this.url = url;
    writeFileSync(this.#file, caddyfile);
  }

  /** The process that holds the rows, and so loads a config for each write. */
  get rows() {
    return this.table ?? this;
  }

  get processes() {
    return [this.process, ...(this.table ? [this.table.process] : [])];
  }

  async start() {
    const env = { HOME: this.folder, XDG_DATA_HOME: this.folder, XDG_CONFIG_HOME: this.folder, ...this.#env };
    let serving = false;
    const started = start(this.program, ["run", "--config", this.#file], { env }, (line) => {
      if (line.includes("admin endpoint started")) this.loads++;
      if (line.includes("servers shutting down")) this.#reloadedAt = Date.now();
      serving ||= line.includes("serving initial configuration");
    });
    this.process = started;
    await until(() => serving || !started.running());
    if (!serving) throw new Error(`Caddy stopped:\n${started.lines.slice(-5).join("\n")}`);
    return this;
  }

  stop() {
    return this.process?.stop();
  }

  /** `caddy reload`, which wipes our route. */
  reload() {
    return mustRun(this.program, ["reload", "--force", "--config", this.#file], {
      env: { ...this.#env, HOME: this.folder },
    });
  }

  async admin(method: string, path: string, value?: unknown) {
    const options = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(value) };
    const send = () =>
      this.adminUrl.startsWith("/")
        ? call(`http://localhost${path}`, { ...options, socketPath: this.adminUrl })
        : call(this.adminUrl + path, options);
    // The admin listener restarts on each reload.
    const { status, text } = await (method === "GET" ? until(send) : send());
    return { status, json: text ? JSON.parse(text) : undefined };
  }

  requestOnce(host: string, { path = "/", headers, ...options }: Options = {}) {
    return call(this.url + path, { servername: host, ...options, headers: { host, ...headers } });
  }

  /** On the inline map, a request that a reload has reset is sent again. Nothing else ever is. */
  async request(host: string, options?: Options): ReturnType<typeof call> {
    const sentAt = Date.now();
    try {
      return await this.requestOnce(host, options);
    } catch (error) {
      if (this.table || !["ECONNRESET", "EPIPE"].includes(error.code) || error.message === "aborted") throw error;
      // The old listener closes a moment after the log line, which may yet reach us later than the reset.
      await until(() => this.#reloadedAt > sentAt - 250, { timeoutMs: 1_000 }).catch(() => Promise.reject(error));
      return this.request(host, options);
    }
  }
}

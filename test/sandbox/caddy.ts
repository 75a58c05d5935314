import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { call, type Options } from "./http.ts";
import { mustRun, type Process, start, temporaryFolder } from "./processes.ts";
import { program } from "./programs.ts";
import { until } from "./waiting.ts";

/** A real Caddy, with its own storage. */
export class CaddyProcess {
  readonly folder = temporaryFolder();
  /** Its Admin API on localhost, which needs no token. */
  readonly adminUrl: string;
  /** Where visitors reach it. */
  readonly url: string;
  program = program("caddy");
  process: Process;
  /** How often it has loaded a config. */
  loads = 0;
  readonly #env: Record<string, string>;
  readonly #file = join(this.folder, "Caddyfile");

  constructor(caddyfile: string, adminUrl: string, url: string, env = {}) {
    this.#env = env;
    this.adminUrl = adminUrl;
    this.url = url;
    writeFileSync(this.#file, caddyfile);
  }

  async start() {
    const env = { ...this.#env, HOME: this.folder, XDG_DATA_HOME: this.folder, XDG_CONFIG_HOME: this.folder };
    let serving = false;
    const started = start(this.program, ["run", "--config", this.#file], { env }, (line) => {
      if (line.includes("admin endpoint started")) this.loads++;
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
    return mustRun(this.program, ["reload", "--force", "--config", this.#file], { env: { HOME: this.folder } });
  }

  async admin(method: string, path: string, value?: unknown) {
    const options = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(value) };
    const send = () => call(this.adminUrl + path, options);
    // The admin listener restarts on each reload.
    const { status, text } = await (method === "GET" ? until(send) : send());
    return { status, json: text ? JSON.parse(text) : undefined };
  }

  request(host: string, { path = "/", headers, ...options }: Options = {}) {
    return call(this.url + path, { servername: host, ...options, headers: { host, ...headers } });
  }
}

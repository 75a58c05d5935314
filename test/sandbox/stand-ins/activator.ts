import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { Agent, createServer, type Server } from "node:http";
import { join } from "node:path";
import { parse } from "yaml";
import type { ControlPlane } from "../control-plane.ts";
import { bodyOf, call, type Options, shut } from "../http.ts";
import { type Block, listen } from "../network.ts";
import { type Process, start, temporaryFolder } from "../processes.ts";
import { ROOT } from "../programs.ts";
import { until } from "../waiting.ts";
import type { Volumes } from "./volumes.ts";

const START: string = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).scripts.start;

/**
 * Stands in for Knative Serving: starts the built function on the first request and stops it when idle.
 * It runs as func.yaml says, with its ServiceAccount's token and its volumes.
 */
export class ActivatorStandIn {
  idleMs = 90_000;
  /** Added to the function's environment at its next start. In a sandbox, `func invoke` may see everything. */
  env: Record<string, string> = { TRUST_DIRECT_CALLS: "true" };
  command = { file: process.execPath, args: START.replace(/^exec node /, "").split(" "), cwd: ROOT };
  /** Where `func invoke --target` points. */
  url: string;
  /** The running instance itself. */
  instanceUrl: string;
  process: Process | undefined;
  starts = 0;
  readonly logs: string[] = [];
  readonly accountFolder = temporaryFolder();

  readonly #agent = new Agent({ keepAlive: true });
  #baseEnv: Record<string, string>;
  #server: Server;
  #instance: Promise<void> | undefined;
  #stopping: Promise<unknown> | undefined;
  #active = 0;
  #idle: NodeJS.Timeout | undefined;
  #closed = false;

  /** As `func deploy`, it needs the ServiceAccount, the ConfigMap and the Secret to exist. */
  async deploy({ kube, port: apiPort }: ControlPlane, block: Block, volumes: Volumes, namespace: string, url?: string) {
    const { run, deploy } = parse(readFileSync(join(ROOT, "func.yaml"), "utf8"));
    writeFileSync(join(this.accountFolder, "token"), await kube.tokenFor(namespace, deploy.serviceAccountName));
    writeFileSync(join(this.accountFolder, "ca.crt"), kube.ca);
    const mounts = run.volumes.map(({ configMap, secret, path }) => [
      path,
      volumes(configMap ? "ConfigMap" : "Secret", namespace, configMap ?? secret),
    ]);
    await until(() => mounts.every(([, folder]) => existsSync(folder)));
    const relocate = (text: string) => mounts.reduce((result, [from, to]) => result.replace(from, to), text);

    const [front, back] = [url ? Number(new URL(url).port) : await block.freePort(), await block.freePort()];
    this.url = `http://127.0.0.1:${front}`;
    this.instanceUrl = `http://127.0.0.1:${back}`;
    this.#baseEnv = {
      ...Object.fromEntries(run.envs.map(({ name, value }) => [name, relocate(value)])),
      PATH: process.env.PATH,
      KUBERNETES_SERVICE_HOST: "127.0.0.1",
      KUBERNETES_SERVICE_PORT: String(apiPort),
      SERVICE_ACCOUNT_DIR: this.accountFolder,
      LISTEN_ADDRESS: "127.0.0.1",
      PORT: String(back),
    };
    this.#server = await listen(
      createServer((request, response) => void this.#proxy(request, response)),
      "127.0.0.1",
      front,
    );
    return this;
  }

  get environment() {
    return { ...this.#baseEnv, ...this.env };
  }

  async send({ path = "/", ...options }: Options) {
    this.#active++;
    clearTimeout(this.#idle);
    try {
      await this.wake();
      return await call(this.instanceUrl + path, { method: "POST", agent: this.#agent, ...options });
    } finally {
      if (--this.#active === 0) this.#idle = setTimeout(() => void this.scaleToZero(), this.idleMs).unref();
    }
  }

  wake() {
    this.#instance ??= this.#start();
    return this.#instance;
  }

  /** Resolves to the exit code. */
  async scaleToZero(signal: NodeJS.Signals = "SIGTERM") {
    await this.#instance?.catch(() => {});
    this.#instance = undefined;
    this.#stopping = this.process?.stop(signal);
    return this.#stopping;
  }

  async stop() {
    this.#closed = true;
    shut(this.#server);
    await this.scaleToZero("SIGKILL");
    this.#agent.destroy();
  }

  async #start() {
    await this.#stopping;
    if (this.#closed) throw new Error("The activator has stopped");
    const { file, args, cwd } = this.command;
    const started = start(file, args, { cwd, env: this.environment }, (line) => {
      if (this.logs.push(line) > 20_000) this.logs.splice(0, 10_000);
    });
    this.process = started;
    this.starts++;
    const instance = this.#instance;
    void started.exited.then(() => {
      if (this.#instance === instance) this.#instance = undefined;
    });
    await until(async () => !started.running() || (await call(`${this.instanceUrl}/health/readiness`)).status === 200, {
      everyMs: 5,
    });
    if (!started.running()) throw new Error(`The function stopped:\n${started.lines.join("\n")}`);
  }

  async #proxy(request, response) {
    const { method, url: path, headers } = request;
    // Like any Go proxy, it passes a hang-up on.
    const hungUp = new AbortController();
    response.once("close", () => response.writableEnded || hungUp.abort());
    const answer = await bodyOf(request)
      .then((body) => this.send({ method, path, headers, body, timeout: 300_000, signal: hungUp.signal }))
      .catch((error) => ({ status: 502, headers: {}, text: error.message }));
    response.writeHead(answer.status, answer.headers).end(answer.text);
  }
}

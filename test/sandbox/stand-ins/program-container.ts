import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { call } from "../http.ts";
import type { Kube } from "../kube.ts";
import { killTree } from "../process-tree.ts";
import { type Process, start, temporaryFolder } from "../processes.ts";
import { program } from "../programs.ts";
import type { Volumes } from "./volumes.ts";

const POLL_MS = 50;
const RESTART_MS = 2_000;

/**
 * What each image's entrypoint runs. `home` stands for the image's `workdir`, and `files` are what it starts with.
 * An image that `needsFsGroup` does not start as root, so it cannot make a new volume its own.
 */
const IMAGES = {
  "quay.io/oauth2-proxy/oauth2-proxy": { name: "oauth2-proxy", port: 4180, args: () => [], env: {}, files: {} },
  "valkey/valkey": {
    name: "valkey-server",
    port: 6379,
    workdir: "/data",
    args: () => ["--bind", "0.0.0.0"],
    env: {},
    files: {},
  },
  "codercom/code-server": {
    name: "code-server",
    port: 8080,
    workdir: "/home/coder",
    needsFsGroup: true,
    // Left to itself, conda-forge's launcher has all Pods share one folder of extensions.
    args: (home: string) => ["--bind-addr", "0.0.0.0:8080", "--extensions-dir", join(home, ".extensions"), "."],
    // The extension gallery's address is not on loopback.
    env: { SHELL: "/bin/bash", EXTENSIONS_GALLERY: "{}" },
    files: {
      ".local/share/code-server/User/settings.json": JSON.stringify({
        // Or it replaces the shell of a new terminal once its extensions have loaded, perhaps amid the first command.
        "terminal.integrated.environmentChangesRelaunch": false,
        // With --disable-telemetry alone, it still tries to reach mobile.events.data.microsoft.com.
        "telemetry.telemetryLevel": "off",
        // Its dialog can take the keyboard at any moment.
        "security.workspace.trust.enabled": false,
      }),
    },
  },
} as const;

type Image = (typeof IMAGES)[keyof typeof IMAGES] & { workdir?: string; needsFsGroup?: boolean };

const imageOf = (pod): Image | undefined => IMAGES[pod.spec.containers[0].image.replace(/^docker\.io\/|[:@].*$/g, "")];

export const hasProgram = (pod) => imageOf(pod) !== undefined && !pod.spec.containers[0].command;

/** In a Pod, "every address" means the Pod's. */
const bindTo = (address: string, text: string) =>
  text.replace(/(?<=^|=|\/\/)(0\.0\.0\.0|\[::\])(?=:\d+$|$)|(?<=^|=|\/\/)(?=:\d+$)/, address);

/** The folders of the claims that a container has mounted. */
const mounted = new Set<string>();

const leaders = new Set<number>();
// Before processes.ts kills the leaders and removes their folders.
process.prependListener("exit", () => leaders.forEach(killTree));

/**
 * Part of the kubelet stand-in: the real program of a Pod's image, with the Pod's own args and env, and only addresses
 * and paths changed. It is Ready once it answers, and is started again if it ends. The only volume that it mounts is a
 * claim at the image's working folder. It waits while another Pod has that claim, as it would on another node.
 */
export class ProgramContainer {
  readonly #folder = temporaryFolder();
  readonly home = join(this.#folder, "home");
  process: Process | undefined;

  readonly #pod;
  readonly #address: string;
  readonly #volumes: Volumes;
  readonly #kube: Kube;
  readonly #report: (ready: boolean) => Promise<unknown>;
  readonly #stopped = new AbortController();
  #claim: string | undefined;

  constructor(pod, address: string, volumes: Volumes, kube: Kube, report: (ready: boolean) => Promise<unknown>) {
    this.#pod = pod;
    this.#address = address;
    this.#volumes = volumes;
    this.#kube = kube;
    this.#report = report;
    void this.#keepRunning();
  }

  async stop() {
    this.#stopped.abort();
    this.#kill();
    await this.process?.exited;
    mounted.delete(this.#claim);
  }

  async #keepRunning() {
    const { signal } = this.#stopped;
    let lastProblem: string;
    while (!signal.aborted) {
      const problem = await this.#run().catch((error) => error.message);
      if (signal.aborted) return;
      if (problem !== lastProblem) console.error(`kubelet stand-in: ${this.#pod.metadata.name}: ${problem}`);
      lastProblem = problem;
      await this.#report(false);
      await sleep(RESTART_MS, undefined, { ref: false });
    }
  }

  /** Resolves when the program has ended, to its last words. */
  async #run() {
    const started = await this.#start();
    while (started.running() && !(await this.#answers())) await sleep(POLL_MS);
    if (started.running()) await this.#report(this.#pod.metadata.annotations?.["sandbox/ready"] !== "false");
    // `exited` also waits for any child that holds the program's output open.
    while (started.running()) await sleep(POLL_MS);
    this.#kill();
    return `exited with ${await started.exited}: ${started.lines
      .slice(-3)
      .join("\n")
      .replace(/^\[.*?\] /gm, "")}`;
  }

  async #makeHome() {
    const { metadata, spec } = this.#pod;
    const image = imageOf(this.#pod);
    const mount = spec.containers[0].volumeMounts?.find(({ mountPath }) => mountPath === image.workdir);
    const claimName = spec.volumes?.find(({ name }) => name === mount?.name)?.persistentVolumeClaim?.claimName;
    if (claimName) {
      await this.#kube.get("PersistentVolumeClaim", metadata.namespace, claimName);
      if (image.needsFsGroup && !spec.securityContext?.fsGroup) throw new Error(`cannot write to ${image.workdir}`);
      const claim = this.#volumes("PersistentVolumeClaim", metadata.namespace, claimName);
      while (mounted.has(claim)) await sleep(POLL_MS, undefined, { signal: this.#stopped.signal });
      this.#stopped.signal.throwIfAborted();
      mounted.add(claim);
      this.#claim = claim;
      mkdirSync(claim, { recursive: true });
      symlinkSync(claim, this.home);
    } else mkdirSync(this.home);
    for (const [name, text] of Object.entries<string>(image.files)) {
      mkdirSync(dirname(join(this.home, name)), { recursive: true });
      writeFileSync(join(this.home, name), text);
    }
  }

  async #start() {
    if (!existsSync(this.home)) await this.#makeHome();
    const image = imageOf(this.#pod);
    const [{ args = [], env = [] }] = this.#pod.spec.containers;
    const own = env.map((variable) => [variable.name, bindTo(this.#address, this.#valueOf(variable))]);
    const expanded = args.map((arg) => arg.replace(/\$\((\w+)\)/, (_, name) => Object.fromEntries(own)[name]));
    const resolved = await Promise.all(expanded.map((arg) => this.#withClusterIp(arg)));
    this.#stopped.signal.throwIfAborted();
    const path = program(image.name);
    // code-server's launcher runs the `node` on PATH, and needs the one beside it.
    const paths = { PATH: dirname(path) + delimiter + process.env.PATH, HOME: this.home, TMPDIR: this.#folder };
    this.process = start(
      path,
      [...image.args(this.home), ...resolved].map((arg) => bindTo(this.#address, arg)),
      { cwd: this.home, detached: true, env: { ...image.env, ...Object.fromEntries(own), ...paths } },
    );
    leaders.add(this.process.pid);
    return this.process;
  }

  /** In place of cluster DNS. */
  async #withClusterIp(arg: string) {
    const [host, name, namespace] = /([\w-]+)\.([\w-]+)\.svc\b/.exec(arg) ?? [];
    return host ? arg.replace(host, (await this.#kube.get("Service", namespace, name)).spec.clusterIP) : arg;
  }

  #kill() {
    if (leaders.delete(this.process?.pid)) killTree(this.process.pid);
  }

  #valueOf({ name, value = "", valueFrom }): string {
    if (!valueFrom) return value;
    const [kind, ref] = valueFrom.secretKeyRef
      ? ["Secret", valueFrom.secretKeyRef]
      : ["ConfigMap", valueFrom.configMapKeyRef];
    if (!ref) throw new Error(`${name} must come from a Secret or a ConfigMap in the sandbox`);
    const file = join(this.#volumes(kind, this.#pod.metadata.namespace, ref.name), ref.key);
    if (!existsSync(file)) throw new Error(`waiting for the key ${ref.key} of the ${kind} ${ref.name}`);
    return readFileSync(file, "utf8");
  }

  /** The Pod's HTTP readiness probe must pass. Without one, a connection will do. */
  #answers() {
    const [{ readinessProbe, ports = [] }] = this.#pod.spec.containers;
    const probe = readinessProbe?.httpGet;
    const { port, path = "/" } = probe ?? readinessProbe?.tcpSocket ?? { port: imageOf(this.#pod).port };
    const number = ports.find(({ name }) => name === port)?.containerPort ?? port;
    if (!probe) {
      const socket = connect(number, this.#address);
      return once(socket, "connect").then(
        () => Boolean(socket.destroy()),
        () => false,
      );
    }
    return call(`http://${this.#address}:${number}${path}`, { timeout: 5_000 }).then(
      ({ status }) => status < 400,
      () => false,
    );
  }
}

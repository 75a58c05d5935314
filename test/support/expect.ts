import assert from "node:assert/strict";
import { once } from "node:events";
import { after, before } from "node:test";
import { WebSocket } from "ws";
import type { Options } from "../sandbox/http.ts";
import { locate, split } from "../sandbox/objects.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";

/** bcrypt of "secret", at cost 4. */
export const SECRET_HASH = "$2a$04$0G22j7j0GIMZ2AhNkwZJS.bU/ibJPmKaF7jvR0.nLJbkue8OnDG1u";
export const basic = (user: string, password = "secret") => ({ authorization: `Basic ${btoa(`${user}:${password}`)}` });

const [REFUSALS, NOT_SERVED] = [
  [302, 401, 403],
  [404, 502, 503],
];

export const hostOf = (name: string) => (name.includes(".") ? name : `${name}.example.com`);

/** One sandbox for a test file, and ways to wait for what a visitor or a tenant sees. A bare host is under example.com. */
export function useSandbox(setUp = (sandbox: Sandbox): Promise<unknown> => sandbox.install()) {
  const sandbox = new Sandbox();
  before(() => setUp(sandbox));
  after(() => sandbox.stop());

  const visit = (host: string, options?: Options, caddy = sandbox.caddy) => caddy.request(hostOf(host), options);

  /** A refusal is waited for only while the host is not served yet, so that nobody can have got in first. */
  async function answers(host: string, status: number, options?: Options, caddy = undefined) {
    const isFinal = (got: number) => got === status || (REFUSALS.includes(status) && !NOT_SERVED.includes(got));
    const expect = (answer) => assert.equal(answer.status, status, `${host} answered ${answer.status} ${answer.text}`);
    const answer = await until(async () => {
      const answer = await visit(host, options, caddy);
      if (!isFinal(answer.status)) expect(answer);
      return answer;
    });
    expect(answer);
    return answer;
  }

  /** The answer must come from this Deployment's Pod, since an unknown host can get an empty 200. */
  const serves = (host: string, key = host, { pod = undefined, caddy = undefined, ...options } = {}) =>
    until(async () => {
      const answer = await visit(host, options, caddy);
      assert.equal(
        answer.headers["x-deployment"],
        split(key).join("/"),
        `${host} answered ${answer.status} ${answer.text}`,
      );
      if (pod) assert.equal(answer.headers["x-pod"], pod.name);
      return answer;
    });

  async function statusOf(key: string) {
    const { annotations = {} } = (await sandbox.kube.get(...locate(key))).metadata;
    const ours = Object.entries<string>(annotations).filter(([name]) => name.startsWith("gitspace.caddy.route."));
    return Object.fromEntries(ours.map(([name, value]) => [name.replace("gitspace.caddy.route.", ""), value]));
  }

  const hasStatus = (key: string, expected: { url?: string; reason?: string }) =>
    until(async () => {
      const status = await statusOf(key);
      assert.deepEqual({ url: status.url, reason: status.reason }, { url: undefined, reason: undefined, ...expected });
      return status;
    });

  return {
    sandbox,
    visit,
    answers,
    serves,
    statusOf,
    hasStatus,

    /** Waits until Caddy has what Kubernetes calls for. It changes nothing itself. */
    synced: () =>
      until(async () => assert.equal((await sandbox.cli("sync", "--dry-run")).stdout, "Nothing to change.\n")),

    /** Creates a Deployment, and waits for its route and its status. */
    async routed(key: string, options = {}) {
      await sandbox.deploy(key, options);
      await serves((await until(async () => (await statusOf(key)).url ?? false)) as string, key);
      return sandbox.pod(key);
    },

    async refused(key: string, reason: string) {
      await hasStatus(key, { reason });
      await answers(split(key)[1].replaceAll(".", "-"), 404);
    },

    /** The request as the Pod got it. */
    async echo(host: string, options: Options = {}) {
      return JSON.parse((await answers(host, 200, { path: "/echo", ...options })).text);
    },

    warnings: async (key: string) =>
      (await sandbox.kube.list("Event", split(key)[0])).filter(
        ({ source, involvedObject }) => source.component === "caddy-router" && involvedObject.name === split(key)[1],
      ),

    async metric(series: string) {
      const { text } = await sandbox.activator.send({ method: "GET", path: "/metrics" });
      const line = text.split("\n").find((one) => one.startsWith(`caddy_router_${series} `));
      return Number(line?.split(" ").at(-1) ?? 0);
    },

    logs: () => sandbox.activator.logs.map((line) => JSON.parse(line)),

    /** Runs `work` with the function at zero, where it watches nothing, and with every event lost. */
    async unheard<T>(work: () => Promise<T>) {
      await sandbox.quiet();
      sandbox.relay.drop = () => true;
      await sandbox.activator.scaleToZero();
      try {
        return await work();
      } finally {
        await sandbox.quiet();
        sandbox.relay.drop = () => false;
      }
    },

    openSocket: (host: string, headers = {}, caddy = sandbox.caddy, tls = {}) => socketTo(caddy, host, headers, tls),
  };
}

/** Opens a WebSocket through this Caddy. `say` resolves to the Pod's echo. */
export async function socketTo(caddy: { url: string }, host: string, headers = {}, tls = {}) {
  const socket = new WebSocket(caddy.url.replace("http", "ws"), {
    headers: { host: hostOf(host), ...headers },
    ...tls,
  });
  await once(socket, "open");
  const say = (text: string) =>
    new Promise((resolve, reject) => {
      socket.removeAllListeners("close").once("close", () => reject(new Error("The WebSocket closed")));
      socket.once("message", (data) => resolve(String(data)));
      socket.send(text, (error) => error && reject(error));
    });
  return { say, close: () => socket.terminate() };
}

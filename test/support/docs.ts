import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { mustRun } from "../sandbox/processes.ts";
import { program, ROOT } from "../sandbox/programs.ts";
import { CLI, DISTANT_PING, type Sandbox } from "../sandbox/sandbox.ts";
import { unprivileged } from "../sandbox/stand-ins/kube-proxy.ts";

/** The first fenced block of a page that has this text in it. */
export function blockIn(page: string, text: string) {
  const blocks = [...readFileSync(join(ROOT, page), "utf8").matchAll(/^```\w*\n(.*?)^```/gms)];
  const block = blocks.find(([, body]) => body.includes(text));
  if (!block) throw new Error(`${page} has no block with ${text}`);
  return block[1];
}

/** Runs lines of the docs. The sandbox's Pods are on 127.x, it has no cluster DNS, and its balancer is not on port 80. */
export function runLines(sandbox: Sandbox, script: string, cwd = ROOT, more = {}) {
  const { folder } = sandbox;
  writeFileSync(join(folder, ".curlrc"), `connect-to = ":80::${unprivileged(80)}"\n`);
  const env = {
    PATH: [dirname(program("kubectl")), dirname(process.execPath), process.env.PATH].join(delimiter),
    HOME: folder,
    KUBECONFIG: sandbox.plane.kubeconfig,
    ALLOW_LOOPBACK_UPSTREAMS: "true",
    PING_SCHEDULE: DISTANT_PING,
    FUNCTION_URL: sandbox.functionUrl,
    ...more,
  };
  const installed = `caddy-router() { node ${JSON.stringify(CLI)} "$@"; }`;
  return mustRun("bash", ["-euo", "pipefail", "-c", `${installed}\n${script}`], { cwd, env });
}

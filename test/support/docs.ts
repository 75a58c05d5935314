import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { mustRun } from "../sandbox/processes.ts";
import { program, ROOT } from "../sandbox/programs.ts";
import { CLI, DISTANT_PING, type Sandbox } from "../sandbox/sandbox.ts";
import { unprivileged } from "../sandbox/stand-ins/kube-proxy.ts";

export const textOf = (page: string) => readFileSync(join(ROOT, page), "utf8");

/** The pages, in the order of the README's table. */
export const MANUAL = [...textOf("README.md").matchAll(/^\| \[.*?\]\((docs\/.*?)\)/gm)].map(([, page]) => page);

export const blocksIn = (page: string, language = "\\w*") =>
  [...textOf(page).matchAll(/^```(\w*)\n(.*?)^```/gms)].flatMap(([, name, body]) =>
    new RegExp(`^${language}$`).test(name) ? body : [],
  );

/** The first fenced block of a page that has this text in it. */
export function blockIn(page: string, text: string) {
  const block = blocksIn(page).find((body) => body.includes(text));
  if (!block) throw new Error(`${page} has no block with ${text}`);
  return block;
}

/** Runs lines of the docs. The sandbox's Pods are on 127.x, it has no cluster DNS, and its balancer is not on port 80. */
export function runLines(sandbox: Sandbox, script: string, cwd = ROOT, more = {}) {
  const { folder } = sandbox;
  writeFileSync(join(folder, ".curlrc"), `connect-to = ":80::${unprivileged(80)}"\n`);
  const env = {
    PATH: [dirname(program("kubectl")), dirname(process.execPath), process.env.PATH].join(delimiter),
    HOME: folder,
    KUBECONFIG: sandbox.plane.kubeconfig,
    ...more,
  };
  const forSandbox = `--allow-loopback-upstreams --ping-schedule '${DISTANT_PING}' --function-url ${sandbox.functionUrl}`;
  const installed = `caddy-router() { case $1 in manifests | prune) set -- "$@" ${forSandbox};; esac; node ${JSON.stringify(CLI)} "$@"; }`;
  return mustRun("bash", ["-euo", "pipefail", "-c", `${installed}\n${script}`], { cwd, env });
}

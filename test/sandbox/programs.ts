import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { INSTALL } from "../../eventing/generator/options.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const KUBERNETES = { conda: "kubernetes-server=1.34.3", args: ["--version"], least: [1, 31] };
const PROGRAMS = {
  etcd: { conda: "etcd=3.4.16", args: ["--version"], least: [3, 4] },
  "kube-apiserver": KUBERNETES,
  "kube-controller-manager": KUBERNETES,
  kubectl: { conda: "kubernetes-client=1.34.3", args: ["version", "--client"], least: [1, 31] },
  caddy: { conda: "caddy=2.11.2", args: ["version"], least: [2, 10] },
  traefik: { conda: "traefik=3.7.1", args: ["version"], least: [3, 0] },
  "oauth2-proxy": { conda: "oauth2-proxy=7.15.1", args: ["--version"], least: [7, 15] },
  "valkey-server": { conda: "valkey-server=9.1.0", args: ["--version"], least: [8, 0] },
  "code-server": { conda: "code-server=4.114.0", args: ["--version"], least: [4, 114] },
};
type Program = keyof typeof PROGRAMS;

/** A problem with this machine, which the message alone explains. */
export class Unfit extends Error {}

export const onPath = (name: string) =>
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));

const prefixOf = (name: Program) => join(ROOT, ".sandbox", PROGRAMS[name].conda.replace("=", "-"));

export function versionOf(name: Program, path = program(name)) {
  return /\d+\.\d+\.\d+/.exec(spawnSync(path, PROGRAMS[name].args, { encoding: "utf8" }).stdout ?? "")?.[0];
}

/** An older one lacks a few things that the docs list. */
export const isOldCaddy = (least = "2.11.2") =>
  (versionOf("caddy") ?? "").localeCompare(least, "en", { numeric: true }) < 0;

function isSuitable(name: Program, path: string) {
  const [major, minor] = (versionOf(name, path) ?? "0.0").split(".").map(Number);
  const [leastMajor, leastMinor] = PROGRAMS[name].least;
  return major > leastMajor || (major === leastMajor && minor >= leastMinor);
}

export const STOCK_CADDY = String(INSTALL.caddyImage.fallback).split(":").at(-1);

/** The version in the sign-in recipe. */
export const RECIPE_OAUTH2_PROXY = "7.15.6";

export const PEBBLE = "2.10.3";

export const KUBE_STATE_METRICS = "2.20.0";

/** For the versions that conda-forge lacks: the package, and the variable that takes the version. */
const GO = {
  caddy: ["github.com/caddyserver/caddy/v2/cmd/caddy", "github.com/caddyserver/caddy/v2.CustomVersion"],
  "kube-state-metrics": ["k8s.io/kube-state-metrics/v2", "github.com/prometheus/common/version.Version"],
  pebble: ["github.com/letsencrypt/pebble/v2/cmd/...", "main.version"],
  "oauth2-proxy": [
    "github.com/oauth2-proxy/oauth2-proxy/v7",
    "github.com/oauth2-proxy/oauth2-proxy/v7/pkg/version.VERSION",
  ],
};
const PREFERRED = { caddy: STOCK_CADDY, "oauth2-proxy": RECIPE_OAUTH2_PROXY };

const releasePath = (name: string, version: string) => join(ROOT, ".sandbox", `${name}-${version}`, "bin", name);

/** The options of a test that calls `releaseOf` for a version that conda-forge lacks. */
export const needsGo = { skip: onPath("go") ? (false as const) : "Go is not there to build this version" };

export const needsPrometheus = {
  skip: !(onPath("prometheus") && onPath("promtool")) && "prometheus or promtool is not on PATH",
};

/** The path of one version of a program. Go builds those that conda-forge lacks, which takes minutes the first time. */
export function releaseOf(name: keyof typeof GO, version: string) {
  const path = releasePath(name, version);
  if (existsSync(path)) return path;
  if (PROGRAMS[name]?.conda === `${name}=${version}`) return install(name as Program, path);
  console.error(`Building ${name} ${version} with Go into .sandbox/`);
  const [command, variable] = GO[name];
  const args = ["install", "-ldflags", `-X ${variable}=v${version}`, `${command}@v${version}`];
  if (spawnSync("go", args, { stdio: ["ignore", 2, 2], env: { ...process.env, GOBIN: dirname(path) } }).status !== 0)
    throw new Unfit(`Go could not build ${name} ${version}. Put one on PATH to use that.`);
  return path;
}

const found = new Map<Program, string>();

/**
 * The path of a suitable program on PATH, else of the pinned one, which is installed on first use. The version that we
 * ship or recommend comes before the pinned one once it has been built.
 */
export function program(name: Program): string {
  if (!found.has(name)) {
    const own = onPath(name);
    const built = releasePath(name, PREFERRED[name]);
    const pinned = existsSync(built) ? built : join(prefixOf(name), "bin", name);
    const isUsed = own && isSuitable(name, own);
    if (own && !isUsed) console.error(`${own} is too old or tells no version, so the sandbox runs its own ${name}.`);
    if (isUsed) found.set(name, own);
    else found.set(name, existsSync(pinned) ? pinned : install(name, pinned));
  }
  return found.get(name) as string;
}

function install(name: Program, path: string) {
  const installer = ["micromamba", "mamba", "conda"].map(onPath).find(Boolean);
  if (!installer) {
    throw new Unfit(
      `The sandbox needs ${name}: put etcd 3.4+, kube-apiserver, kube-controller-manager and kubectl 1.31+, and Caddy 2.10+ on PATH ` +
        "(for sign-in, also oauth2-proxy 7.15+, Valkey 8+ and code-server 4.114+),\n" +
        "or install micromamba, mamba or conda, and it fetches them by itself.",
    );
  }
  const { conda } = PROGRAMS[name];
  console.error(`Installing ${conda} from conda-forge into .sandbox/`);
  const args = [
    "create",
    "--yes",
    "--prefix",
    prefixOf(name),
    "--override-channels",
    "--channel",
    "conda-forge",
    conda,
  ];
  if (spawnSync(installer, args, { stdio: ["ignore", 2, 2] }).status !== 0)
    throw new Unfit(`${installer} could not install ${conda}.`);
  return path;
}

import { reserveBlock } from "./network.ts";
import {
  KUBE_STATE_METRICS,
  needsGo,
  onPath,
  PEBBLE,
  program,
  RECIPE_OAUTH2_PROXY,
  releaseOf,
  STOCK_CADDY,
  Unfit,
  versionOf,
} from "./programs.ts";

type Programs = Array<Parameters<typeof program>[0]>;

/** Installs what the sandbox runs, or exits with what to do. */
export const preflight = (...more: Programs) => orExit(() => prepare(more));

/** The same for what tests or measures, which is worth the minutes that it takes to build the stock image's Caddy. */
export const preflightWithStockCaddy = (...more: Programs) =>
  orExit(async () => {
    if (!needsGo.skip && !onPath("caddy")) releaseOf("caddy", STOCK_CADDY);
    await prepare(more);
    const version = versionOf("caddy");
    console.log(
      `Using Caddy ${version}, ${version === STOCK_CADDY ? "as in" : `not ${STOCK_CADDY} as in`} the stock image`,
    );
  });

/** The slow tests also run the versions of Caddy that have a trap of their own, the sign-in recipe, Pebble and kube-state-metrics. */
export const preflightSlow = () =>
  orExit(async () => {
    for (const version of ["2.11.2", ...(needsGo.skip ? [] : ["2.11.4"])]) releaseOf("caddy", version);
    if (!needsGo.skip) releaseOf("oauth2-proxy", RECIPE_OAUTH2_PROXY);
    if (!needsGo.skip) releaseOf("pebble", PEBBLE);
    if (!needsGo.skip) releaseOf("kube-state-metrics", KUBE_STATE_METRICS);
    await prepare(["oauth2-proxy", "valkey-server", "code-server"]);
  });

async function prepare(more: Programs) {
  (await reserveBlock()).release();
  for (const name of ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "caddy", ...more] as const)
    program(name);
}

const orExit = (work: () => Promise<void>) =>
  work().catch((error) => {
    if (!(error instanceof Unfit)) throw error;
    console.error(error.message);
    process.exit(1);
  });

import { reserveBlock } from "./network.ts";
import { program, Unfit } from "./programs.ts";

/** Installs what the sandbox runs, or exits with what to do. */
export async function preflight(...more: Array<Parameters<typeof program>[0]>) {
  try {
    (await reserveBlock()).release();
    for (const name of ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "caddy", ...more] as const)
      program(name);
  } catch (error) {
    if (!(error instanceof Unfit)) throw error;
    console.error(error.message);
    process.exit(1);
  }
}

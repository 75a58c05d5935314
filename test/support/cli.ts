import { join } from "node:path";
import { writeKubeconfig } from "../sandbox/control-plane.ts";
import { run } from "../sandbox/processes.ts";
import { CLI, type Sandbox } from "../sandbox/sandbox.ts";

/** The built CLI, with nothing in its environment but `env`. */
export const cli = (args: string[], env = {}) => run(process.execPath, [CLI, ...args], { env });

/** The kubeconfig of someone who may do anything with these resources, and nothing else. Its binding is named `dev`. */
export async function limitedUser(sandbox: Sandbox, resources: string) {
  await sandbox.kubectl(["create", "clusterrole", "dev", "--verb=*", `--resource=${resources}`]);
  await sandbox.kubectl([
    "create",
    "clusterrolebinding",
    "dev",
    "--clusterrole=dev",
    "--serviceaccount=default:default",
  ]);
  const token = await sandbox.kube.tokenFor("default", "default");
  return writeKubeconfig(join(sandbox.folder, "dev"), sandbox.kube.url, sandbox.plane.caFile, token);
}

import { lastResync, lastVersion } from "../../kube/lease.ts";
import type { HasMetadata } from "../../kube/objects.ts";
import { NAME, pathOf } from "../../kube/resources.ts";
import { VERSION, VERSION_KEY } from "../../runtime/version.ts";
import { type Context, core } from "../context.ts";
import { notChecked, ok, type Verdict, warn } from "../output.ts";

const UNVERSIONED = "older than 1.0.0";

/** The function's version is the one that it last wrote to its Lease, so asking starts no function. */
export async function checkVersions({ kube, home }: Context): Promise<Verdict[]> {
  const [configMap, recorded, resyncedAt] = await Promise.all([
    kube.get<HasMetadata>(pathOf(core("configmaps"), home, NAME)),
    lastVersion(kube, home),
    lastResync(kube, home),
  ]);
  const ofManifests = configMap && (configMap.metadata?.labels?.[VERSION_KEY] ?? UNVERSIONED);
  const ofFunction = recorded ?? (resyncedAt && UNVERSIONED);
  const found = `This command is ${VERSION}, the manifests are ${ofManifests ?? "not installed"}, and the function ${ofFunction ? `last ran as ${ofFunction}` : "has recorded no version yet"}`;
  if ([ofManifests, ofFunction].some((version) => version && version !== VERSION))
    return [warn(found, "Follow the changelog's upgrade steps until all three are the same")];
  return [ofManifests && ofFunction ? ok(found) : notChecked(found)];
}

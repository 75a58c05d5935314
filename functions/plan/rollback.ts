/**
 * `kubectl rollout undo` copies an old ReplicaSet's annotations back to its Deployment. To keep that from giving anyone
 * their access back, we bring those annotations up to date on every ReplicaSet.
 */
import { annotation, READ } from "../model/annotations.ts";
import { parseBoolean } from "../model/names.ts";
import type { ReplicaSet, Workload } from "../model/objects.ts";
import { isRefusal } from "../model/reasons.ts";
import { pathsFromOf } from "./paths.ts";
import { type Share, sharesOf } from "./policy/share.ts";

type Annotated = Pick<Workload, "annotations">;

/** The annotations that decide who gets in. Ports roll back with the Pod template, which declares them. */
export const ACCESS_ANNOTATIONS: readonly string[] = [READ.owner, READ.enabled, READ.share, READ.pathsFrom];

/** The merge patch for a ReplicaSet's annotations. It is empty if a rollback would give nobody more access. */
export function revocationsFor(replicaSet: ReplicaSet, deployment: Workload): Record<string, string | null> {
  const optsOut = parseBoolean(annotation(deployment, "enabled") ?? "true") !== true;
  const wanted = {
    // If only a share or a misspelt key makes it private, a blank owner annotation keeps it closed after a rollback.
    [READ.owner]: deployment.annotations[READ.owner] ?? (deployment.isPrivate ? "" : undefined),
    [READ.enabled]: (optsOut ? deployment : replicaSet).annotations[READ.enabled],
    [READ.share]: narrowed(READ.share, replicaSet, deployment, shareEntries),
    [READ.pathsFrom]: narrowed(READ.pathsFrom, replicaSet, deployment, (one) =>
      pathsFromOf(one).map((name) => [name, name]),
    ),
  };
  const changed = Object.entries(wanted).filter(([key, value]) => value !== replicaSet.annotations[key]);
  return Object.fromEntries(changed.map(([key, value]) => [key, value ?? null]));
}

type Entry = [meaning: string, text: string];

function shareEntries(object: Annotated): Entry[] {
  const shares = sharesOf(object);
  const entryOf = ({ text, port, kind, name, until }: Share): Entry => [`${port} ${kind} ${until} ${name}`, text];
  return isRefusal(shares) ? [] : shares.map(entryOf);
}

/**
 * A ReplicaSet's list without the entries that the Deployment no longer has. None is ever added: in an old revision,
 * the port that is shared today may be the IDE's.
 */
function narrowed(
  key: string,
  replicaSet: Annotated,
  deployment: Annotated,
  entriesOf: (object: Annotated) => Entry[],
): string | undefined {
  const text = replicaSet.annotations[key];
  // Kubernetes keeps the newest ReplicaSet's text equal to the Deployment's, and would undo any change to it.
  if (text === deployment.annotations[key]) return text;
  const present = new Map(entriesOf(deployment));
  const kept = entriesOf(replicaSet).filter(([meaning]) => present.has(meaning));
  return kept.map(([, entry]) => entry).join(", ") || undefined;
}

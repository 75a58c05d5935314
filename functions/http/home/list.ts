/** The workspaces on a visitor's home page. It is pure, and its result is also the page's JSON. */
import { compare, keyOf, referenceOf } from "../../model/objects.ts";
import { causeOf, whyStuck } from "../../model/waiting-reasons.ts";
import type { Plan } from "../../plan/plan.ts";
import { describeShare } from "../../plan/policy/share.ts";
import type { Guard, HostResult, Result } from "../../plan/result.ts";
import type { Standing } from "./visitor.ts";

export interface Workspace {
  namespace: string;
  name: string;
  owner: string;
  /** The visitor is its owner, or in the group that is. */
  yours: boolean;
  state: "running" | "asleep" | "stopped" | "starting" | "broken";
  /** What the visitor can do about that state. */
  advice: string;
  links: Link[];
}

interface Link {
  host: string;
  /** Absent where following it would not lead the visitor to this workspace. `note` then says why. */
  url?: string;
  note?: string;
  /** Only for the owner. */
  sharedWith?: Array<{ who: string; until?: string }>;
}

interface Circumstances {
  holders: Plan["holders"];
  standingAt(guard: Guard): Standing | undefined;
  urlOf(host: string): string;
}

/** The visitor's own come first. */
export function workspacesIn(results: readonly Result[], circumstances: Circumstances): Workspace[] {
  return results
    .flatMap((result) => workspaceOf(result, circumstances) ?? [])
    .sort((a, b) => Number(b.yours) - Number(a.yours) || compare(a.name, b.name) || compare(a.namespace, b.namespace));
}

function workspaceOf(result: Result, circumstances: Circumstances): Workspace | undefined {
  const named = result.hosts.flatMap((host) => {
    const standing = host.guard && circumstances.standingAt(host.guard);
    return host.guard && standing ? { host, guard: host.guard, standing } : [];
  });
  const [first] = named;
  if (!first) return undefined;
  const yours = named.some(({ standing }) => standing.isOwner);
  return {
    namespace: result.workload.namespace,
    name: referenceOf(result.workload),
    owner: first.guard.access.owner,
    yours,
    ...stateOf(result, first.host, yours),
    links: named.map(({ host, guard, standing }) => linkTo(host, guard, standing, circumstances)),
  };
}

const LOST = ["HostConflict", "HostReserved", "HostNotCovered"];

function linkTo({ claim, refusal }: HostResult, guard: Guard, standing: Standing, circumstances: Circumstances): Link {
  // A stopped workload has no refusal that tells of a lost host, and its link would lead to someone else's.
  const isLost = circumstances.holders.get(claim.host)?.id !== claim.id || LOST.includes(refusal?.reason ?? "");
  const note = (isLost && "This address is not available to it") || (!standing.mayEnter && "Not from your network");
  return {
    host: claim.host,
    ...(note ? { note } : { url: circumstances.urlOf(claim.host) }),
    sharedWith: standing.isOwner ? guard.shares.map(describeShare) : undefined,
  };
}

function stateOf({ workload, pods }: Result, host: HostResult, yours: boolean): Pick<Workspace, "state" | "advice"> {
  const { route, refusal } = host;
  if (!refusal) return { state: "running", advice: "" };
  const ask = yours ? "your administrator" : "its owner";
  if (refusal.reason === "Sleeping" && route) return { state: "asleep", advice: "Open it to wake it." };
  if (refusal.reason === "ScaledToZero" || refusal.reason === "Sleeping")
    return { state: "stopped", advice: `A visit does not start it. Ask ${ask} to.` };

  const waitingReason = route ? route.config.waitingReason : whyStuck(workload, pods);
  if (refusal.reason === "NoReadyPod" && !waitingReason)
    return {
      state: "starting",
      advice: route ? "Open it, and it appears once it is ready." : "Look again in a minute.",
    };
  // A refusal's own message can name another tenant's workload.
  const cause = refusal.reason === "NoReadyPod" && waitingReason ? causeOf(waitingReason) : `${refusal.reason}.`;
  const command = yours ? `, who can run: caddy-router status ${keyOf(workload)}` : ".";
  return { state: "broken", advice: `${cause} Tell ${ask}${command}` };
}

import { type CaddyState, type Served, stateOf } from "./caddy-state.ts";
import { type FakeCaddy, type ProcessName, processAt } from "./fake-caddy.ts";
import type { FakeCluster } from "./fake-cluster.ts";
import {
  changedOperatorRoutes,
  lostBystander,
  missingPolicy,
  olderState,
  staleRow,
  uncheckedOwner,
} from "./invariants.ts";
import { missingId, needlessReload, rowsWithoutHandlers, unknownIdServed } from "./table-invariants.ts";

export interface Sender {
  /** Another instance has taken over from it. */
  retired?: boolean;
}

/** A call to Caddy, and what its sender knew when it made it. */
export interface Call {
  request;
  sender: Sender;
  /** An earlier write under the same ETag has an unknown outcome, and only another can keep it from landing. */
  fences: boolean;
}

/** The situations that a scenario can ask for, to show that its checks had something to judge. */
export type Situation =
  | `a crash before the ${ProcessName}'s write`
  | `a restart of the ${ProcessName}`
  | "a host for its owner alone"
  | "an unknown config id"
  | "a config id is dropped"
  | "stale rows behind an empty proxy";

/** Stands before Caddy, and judges each write as it lands. */
export class Referee {
  /** The first one. Thrown at once, it would be an error for an instance to handle. */
  violation: string | undefined;
  /** All that Caddy has served, in order. */
  readonly served: Served[][] = [[]];
  readonly situations = new Set<Situation>();

  readonly #cluster: FakeCluster;
  readonly #caddy: FakeCaddy;
  readonly #highestPorts = new Map<string, number>();
  /** Those who have written since the last rest. */
  readonly #writers = new Set<Sender>();
  /** The proxy's routes before its last reload, which an HTTP/2 connection may keep. */
  #retained = [];
  /** The cluster's version when the proxy last lost our route. */
  #proxyRestartedAt = 0;

  constructor(cluster: FakeCluster, caddy: FakeCaddy) {
    this.#cluster = cluster;
    this.#caddy = caddy;
  }

  report(violation: string | undefined) {
    this.violation ??= violation;
  }

  noteRest() {
    this.#writers.clear();
  }

  restart(name: ProcessName) {
    // Only the process that has the rows forgets how new they were.
    if (name === (this.#caddy.state.usesTable ? "table" : "proxy") || !this.#caddy.state.ready)
      this.#highestPorts.clear();
    if (name === "proxy" && this.#caddy.state.usesTable) this.#proxyRestartedAt = this.#cluster.version;
    this.#caddy.restart(name);
    this.served.push(this.#caddy.state.served);
    this.situations.add(`a restart of the ${name}`);
  }

  answer(call: Call) {
    const before = this.#caddy.state;
    try {
      const answer = this.#caddy.answer(call.request);
      if (this.#caddy.state !== before) this.#judge(call, before, this.#caddy.state);
      return answer;
    } catch (error) {
      this.report(error.message);
      throw error;
    }
  }

  #judge(call: Call, before: CaddyState, after: CaddyState) {
    const { sender } = call;
    this.served.push(after.served);
    this.#writers.add(sender);
    if (after.served.some(({ checksOwner }) => checksOwner)) this.situations.add("a host for its owner alone");
    if (sender.retired) this.report("the old instance wrote after the new one had taken over");
    this.#judgeRoutes(call, before, after);
    this.report(changedOperatorRoutes(after.proxy));
    this.#judgeUnknownIds(before, after);
  }

  #judgeRoutes({ request, fences }: Call, before: CaddyState, after: CaddyState) {
    this.report(olderState(after.served, this.#highestPorts));
    if (this.#writers.size === 1) this.report(missingId(after));
    this.report(lostBystander(before.served, after.served));
    this.report(missingPolicy(this.#cluster, before.served, after.served));
    this.report(uncheckedOwner(this.#cluster, after.served));
    if (!fences) this.report(needlessReload(before, after));
    if (after.usesTable && !before.usesTable)
      this.report(staleRow(this.#cluster, after.served, this.#proxyRestartedAt));

    if (before.usesTable && [...before.configIds].some((id) => !after.configIds.has(id)))
      this.situations.add("a config id is dropped");
    const dropsRow = before.tableRows.some(({ id }) => !after.tableRows.some((row) => row.id === id));
    if (processAt(request.path) === "table" && !before.usesTable && dropsRow)
      this.situations.add("stale rows behind an empty proxy");
  }

  #judgeUnknownIds(before: CaddyState, after: CaddyState) {
    if (before.usesTable && after.proxy !== before.proxy) this.#retained = before.proxy;
    for (const state of [after, stateOf(this.#retained, after.table)]) {
      if (rowsWithoutHandlers(state).length > 0) this.situations.add("an unknown config id");
      this.report(unknownIdServed(state));
    }
  }
}

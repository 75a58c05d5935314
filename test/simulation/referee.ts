import { type CaddyState, type Served, stateOf } from "./caddy-state.ts";
import { type FakeCaddy, type ProcessName, processAt } from "./fake-caddy.ts";
import type { FakeCluster } from "./fake-cluster.ts";
import { changedOperatorRoutes, lostBystander, missingPolicy, olderState, uncheckedOwner } from "./invariants.ts";
import { missingId, needlessReload, rowsWithoutHandlers, unknownIdServed } from "./table-invariants.ts";

export interface Sender {
  version: "current" | "released";
  /** Another instance has taken over from it. */
  retired?: boolean;
}

/** A call to Caddy, and what its sender knew when it made it. */
export interface Call {
  request;
  sender: Sender;
  /** It is the second of two writes with one revision, and the first has landed. */
  isSecondWrite: boolean;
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
  | "a takeover with stale rows in the table";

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
  /** Caddy when a released instance first saw the proxy's present config. */
  #seenByReleased: CaddyState | undefined;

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
    this.#caddy.restart(name);
    this.served.push(this.#caddy.state.served);
    this.situations.add(`a restart of the ${name}`);
  }

  answer(call: Call) {
    const before = this.#caddy.state;
    if (call.sender.version === "released" && this.#seenByReleased?.proxy !== before.proxy)
      this.#seenByReleased = before;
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
    if (sender.version === "released") this.#judgeReleased(before, after);
    else this.#judgeCurrent(call, before, after);
    this.report(changedOperatorRoutes(after.proxy));
    this.#judgeUnknownIds(before, after);
  }

  /** Version 0.1.0 can publish a Pod without its policy while their namespace terminates, so that is not checked. */
  #judgeReleased(before: CaddyState, after: CaddyState) {
    // A released version goes by the proxy's ETag and revision, which do not tell that the table has been written.
    if (before.usesTable && before.table !== this.#seenByReleased.table) this.#highestPorts.clear();
    this.report(olderState(after.served, this.#highestPorts));
    // It cannot see the table's rows, and so cannot keep those of a namespace that it fails to read.
    if (!before.usesTable) this.report(lostBystander(before.served, after.served));
  }

  #judgeCurrent({ request, isSecondWrite, fences }: Call, before: CaddyState, after: CaddyState) {
    this.report(olderState(after.served, this.#highestPorts));
    if (this.#writers.size === 1) this.report(missingId(after));
    // A table that restarts between the two writes loses its rows as it would a moment later, and asks to be filled.
    const tableRestarted = isSecondWrite && !before.usesTable && after.usesTable && !after.ready;
    if (!tableRestarted) this.report(lostBystander(before.served, after.served));
    this.report(missingPolicy(this.#cluster, before.served, after.served));
    this.report(uncheckedOwner(this.#cluster, after.served));
    if (!fences) this.report(needlessReload(before, after));
    if (after.usesTable && !before.usesTable && !isSecondWrite)
      this.report("the proxy was pointed at a table that had not been written");

    if (before.usesTable && [...before.configIds].some((id) => !after.configIds.has(id)))
      this.situations.add("a config id is dropped");
    if (processAt(request.path) === "table" && !before.usesTable && hasStaleRows(before))
      this.situations.add("a takeover with stale rows in the table");
  }

  #judgeUnknownIds(before: CaddyState, after: CaddyState) {
    if (before.usesTable && after.proxy !== before.proxy) this.#retained = before.proxy;
    for (const state of [after, stateOf(this.#retained, after.table)]) {
      if (rowsWithoutHandlers(state).length > 0) this.situations.add("an unknown config id");
      this.report(unknownIdServed(state));
    }
  }
}

const hasStaleRows = ({ tableRows, served }: CaddyState) =>
  served.length > 0 && tableRows.some((row) => !served.some(({ id }) => id === row.id));

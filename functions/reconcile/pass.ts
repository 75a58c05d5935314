import { randomUUID } from "node:crypto";
import type { WriteResult } from "../caddy/admin.ts";
import type { Caddy, Snapshot } from "../caddy/caddy.ts";
import type { KubeApi } from "../cluster/api.ts";
import { Reader } from "../cluster/reader.ts";
import { MAX_BY_NAME } from "../cluster/workloads.ts";
import { namespaceOf, type Rules } from "../plan/model.ts";
import { EVERYTHING, includesNamespace, isEmpty, NOTHING, type Scope, scopeOf, union } from "../plan/scope.ts";
import { type Change, diff, type Route } from "../plan/table.ts";
import { failed } from "../plan/view.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { type Observation, observe } from "./observe.ts";
import { Quarantine } from "./quarantine.ts";

export interface Surroundings {
  api: KubeApi;
  settings: Rules;
  metrics: Metrics;
}

export interface Pass extends Observation {
  /** `none` makes it a clean pass. After any other, `plan.touched` must be read again. */
  write: "none" | "applied" | "conflict" | "unknown";
  /** What this pass knows to have changed in Caddy. */
  changes: Change[];
}

type Written = Pick<Pass, "write" | "changes">;

const NO_WRITE: Written = { write: "none", changes: [] };
const MAX_UNKNOWN_WRITES = 5;

/** Makes passes over one Caddy: read it, read Kubernetes, plan, and write once if anything differs. */
export class Reconciler {
  /** What Caddy held at the last read. */
  snapshot: Snapshot | undefined;
  /** The last revision whose pending entries this instance has taken over. */
  revision: string | undefined;
  /** What could not be read, and is to be tried again. */
  owed: Scope = NOTHING;

  readonly #caddy: Caddy;
  readonly #around: Surroundings;
  readonly #quarantine = new Quarantine();
  /** The last pass found Caddy right or made it so. */
  #settled = false;
  /** A write of unknown outcome. It can still land for as long as Caddy's ETag is the one it was guarded with. */
  #doubt: { etag: string; revision: string; changes: Change[]; count: number } | undefined;

  constructor(caddy: Caddy, around: Surroundings) {
    this.#caddy = caddy;
    this.#around = around;
  }

  /** Rejects when Caddy cannot be read or written. */
  async pass(asked: Scope): Promise<Pass> {
    const { settings } = this.#around;
    const { snapshot, seen } = await this.#read(asked);
    this.#remember(snapshot, seen);

    const landed = this.#doubt && this.#doubt.revision === snapshot.stamp?.revision ? this.#doubt.changes : [];
    if (this.#doubt?.etag !== snapshot.etag) this.#doubt = undefined;
    // An empty route would make Caddy ready with nothing to serve.
    const blind =
      !snapshot.stamp && settings.namespaces.every((namespace) => failed(seen.view, "workloads", namespace));
    const differs = !isEmpty(seen.plan.touched) || (!snapshot.intact && !blind);
    const { write, changes } = differs || this.#doubt ? await this.#write(snapshot, seen) : NO_WRITE;
    this.#settled = write === "none" || write === "applied";
    return { ...seen, write, changes: [...landed, ...changes] };
  }

  /**
   * Caddy comes first: its ETag then proves that nobody wrote since before our read of Kubernetes.
   * If Caddy still has the revision that the last pass left, that proves the same, so both reads start at once.
   */
  async #read(asked: Scope): Promise<{ snapshot: Snapshot; seen: Observation }> {
    const { api, settings } = this.#around;
    const read = (scope: Scope): Promise<Reader> =>
      new Reader(api.until(Date.now() + EVENT_DEADLINE_MS), settings).read(scope);
    const early = this.#settled && read(asked);
    this.#settled = false;
    const snapshot = await this.#caddy.read();
    const { table, site, intact, stamp } = snapshot;
    const undisturbed = intact && stamp?.revision === this.revision;
    const reader = await (early && undisturbed ? early : read(this.#widen(asked, snapshot)));
    const rejection = (route: Route): string | undefined => this.#quarantine.rejection(route);
    return { snapshot, seen: await observe(reader, { rules: settings, table, site, rejection }) };
  }

  #widen(asked: Scope, { intact, stamp }: Snapshot): Scope {
    if (!intact || !stamp) return EVERYTHING;
    // Whoever made this revision may have stopped before its clean pass.
    return stamp.revision === this.revision ? asked : union([asked, stamp.pending]);
  }

  #remember(snapshot: Snapshot, { view }: Observation): void {
    this.snapshot = snapshot;
    this.revision = snapshot.stamp?.revision;
    const unread = [...this.owed.namespaces].filter((namespace) => !includesNamespace(view.scope, namespace));
    const failures = view.failures.filter(({ forbidden }) => !forbidden).map(({ namespace }) => namespace);
    this.owed = scopeOf({ namespaces: [...unread, ...failures] });
  }

  async #write(base: Snapshot, { plan }: Observation): Promise<Written> {
    const stamp = { revision: randomUUID(), pending: compact(union([plan.touched, this.owed])) };
    let { routes } = plan.table;
    const writeWithout = async (withheld: ReadonlySet<Route>): Promise<WriteResult> => {
      routes = plan.table.routes.filter((route) => !withheld.has(route));
      const result = await this.#caddy.write(base, { ...plan.table, routes }, stamp);
      this.#around.metrics.record({ write: result.outcome });
      return result;
    };

    let result = await writeWithout(new Set());
    if (result.outcome === "rejected")
      result = await this.#quarantine.isolate(plan.changes, result.message, writeWithout);
    const changes = diff(base.table.routes, routes);
    switch (result.outcome) {
      case "applied":
        this.revision = stamp.revision;
        return { write: "applied", changes };
      case "conflict":
        return { write: "conflict", changes: [] };
      case "unknown":
        this.#doubt = { etag: base.etag, revision: stamp.revision, changes, count: (this.#doubt?.count ?? 0) + 1 };
        if (this.#doubt.count < MAX_UNKNOWN_WRITES) return { write: "unknown", changes: [] };
    }
    throw new Error(`Caddy at ${this.#caddy.admin.url} did not take a write: ${result.message}`);
  }
}

/** Keeps what is stored in Caddy small: so many Deployments would be read by namespace anyway. */
function compact(scope: Scope): Scope {
  if (scope.keys.size <= MAX_BY_NAME) return scope;
  return scopeOf({ namespaces: [...scope.namespaces, ...[...scope.keys].map(namespaceOf)], claims: scope.claims });
}

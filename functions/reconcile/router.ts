import type { KubeApi } from "../cluster/api.ts";
import { recordResync } from "../cluster/lease.ts";
import { noReplicas } from "../cluster/replicas.ts";
import { EVERYTHING, isEmpty, isEverything, NOTHING } from "../plan/scope.ts";
import { messageOf } from "../runtime/errors.ts";
import { type Send, sender } from "../runtime/http.ts";
import type { Gauges } from "../runtime/instruments.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { backoff, byDeadline } from "../runtime/time.ts";
import type { Settings } from "../settings/definitions.ts";
import { Fleet, type Member } from "./fleet.ts";
import type { Hint } from "./hint.ts";
import type { Pass } from "./pass.ts";
import type { Report } from "./replica.ts";
import { StatusReporter } from "./status.ts";

export interface RouterParts {
  settings: Settings;
  api: KubeApi;
  log: Log;
  metrics: Metrics;
  connect?(url: string): Send;
}

/** What became of one hint on all replicas. Any failure means that the event should be sent again. */
export type Outcome = Omit<Report, "error">;

const failure = (...failures: string[]): Outcome => ({ changes: [], refusals: new Map(), failures });

/** Hands each hint to every Caddy replica, and tries again by itself what has failed. */
export class Router {
  readonly settings: Settings;
  readonly #parts: RouterParts;
  readonly #fleet: Fleet;
  readonly #status: StatusReporter;
  readonly #inFlight = new Set<Promise<Outcome>>();
  #retry: NodeJS.Timeout | undefined;
  #retries = 0;
  #closed = false;

  constructor(parts: RouterParts) {
    this.settings = parts.settings;
    this.#parts = parts;
    const onPass = (pass: Pass): void => {
      this.#status.report(pass);
      this.#retryLater();
    };
    this.#fleet = new Fleet(parts.settings, { ...parts, onPass }, parts.connect ?? sender);
    this.#status = new StatusReporter({
      ...parts,
      isServed: (id, host) =>
        this.#fleet.members.some(
          ({ replica }) => !replica.down && replica.routes.some((route) => route.id === id && route.host === host),
        ),
      onFailure: () => {
        for (const { replica } of this.#fleet.members) replica.coverage.forget();
      },
    });
  }

  /** Resolves when the work is done, or at the deadline. It never rejects. */
  async handle(hint: Hint): Promise<Outcome> {
    const work = this.#handle(hint).catch((error) => failure(messageOf(error)));
    this.#inFlight.add(work);
    void work.then(() => this.#inFlight.delete(work));
    const outcome = await byDeadline(work, Date.now() + EVENT_DEADLINE_MS, () =>
      failure(`The work was not done within ${EVENT_DEADLINE_MS / 1000} s, and goes on`),
    );
    this.#retryLater();
    return outcome;
  }

  /** Fills any Caddy that lacks our route, so that a first deploy waits for no event. */
  start(): Promise<Outcome> {
    return this.handle({ scope: NOTHING, cause: {} });
  }

  /** Finishes what is in flight. */
  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retry);
    await Promise.all(this.#inFlight);
    await Promise.all(this.#fleet.members.map(({ replica }) => replica.idle()));
    await this.#status.flush(EVERYTHING);
  }

  gauges(): Gauges {
    return {
      routesByReplica: new Map(this.#fleet.members.map(({ name, replica }) => [name, replica.routes.length])),
      deploymentsByReason: this.#status.countByReason(),
    };
  }

  async #handle(hint: Hint): Promise<Outcome> {
    if (await this.#isCovered(hint)) return failure(...(await this.#status.flush(hint.scope)));

    const outcome = await this.#syncAll(hint);
    outcome.failures.push(...(await this.#status.flush(hint.scope)));
    if (isEverything(hint.scope) && !hint.replica && outcome.failures.length === 0) await this.#recordResync(hint);
    return { ...outcome, failures: [...new Set(outcome.failures)] };
  }

  async #isCovered(hint: Hint): Promise<boolean> {
    const { sighting } = hint;
    if (!sighting || !this.#fleet.members.some(({ replica }) => replica.coverage.includes(sighting))) return false;
    const up = (await (this.#fleet.recent() ?? this.#fleet.fresh())).filter(({ replica }) => !replica.down);
    return up.length > 0 && (await Promise.all(up.map(({ replica }) => replica.hasCovered(hint)))).every(Boolean);
  }

  /** While events keep coming, a recent list of replicas starts the work, and a fresh one only confirms it. */
  async #syncAll(hint: Hint): Promise<Outcome> {
    const known = isEverything(hint.scope) ? undefined : await this.#fleet.recent();
    const first = known && (await this.#sync(known, hint));
    const members = await this.#fleet.fresh();
    const isKnown = ({ replica }: Member): boolean => Boolean(known?.some((member) => member.replica === replica));
    return first && members.every(isKnown) ? first : this.#sync(members, hint);
  }

  /** A replica that fails, fails only a resync, its own events, and events that no other replica took. */
  async #sync(members: readonly Member[], hint: Hint): Promise<Outcome> {
    if (members.length === 0 && !hint.replica) return failure(noReplicas(this.settings));
    const strict = isEverything(hint.scope);
    const asked = audience(members, hint);
    const reports = await Promise.all(asked.map(({ replica }) => replica.sync(hint)));
    const noneTook = !hint.replica && reports.every(({ error }) => error);
    const errors = reports.flatMap(({ error }, index) =>
      error && (noneTook || (strict && !asked[index]?.leaving)) ? [error] : [],
    );
    return merge(reports, errors);
  }

  async #recordResync({ sentAt, cause }: Hint): Promise<void> {
    const { api, log, metrics } = this.#parts;
    metrics.record({ resyncedAt: Date.now() });
    if (!this.settings.routerNamespace) return;
    await recordResync(api, this.settings.routerNamespace, sentAt).catch((error) => log.warn(cause, messageOf(error)));
  }

  #retryLater(): void {
    const owing = (members: readonly Member[]): Member[] => members.filter(({ replica }) => !isEmpty(replica.owed));
    if (this.#retry || this.#closed) return;
    if (owing(this.#fleet.members).length === 0) {
      this.#retries = 0;
      return;
    }
    const retry = async (): Promise<void> => {
      const members = await this.#fleet.fresh().catch(() => []);
      // Not awaited together: a hung replica must not put off the next try of another.
      for (const { replica } of this.#closed ? [] : owing(members)) void replica.repay().then(() => this.#retryLater());
      this.#retry = undefined;
      if (members.length === 0) this.#retryLater();
    };
    this.#retry = setTimeout(() => void retry(), backoff(this.#retries++, 250, 5_000)).unref();
  }
}

/** The replicas that an event waits for. */
function audience(members: readonly Member[], hint: Hint): readonly Member[] {
  if (hint.replica) return members.filter(({ name }) => name === hint.replica);
  const up = members.filter(({ replica }) => !replica.down);
  return isEverything(hint.scope) || up.length === 0 ? members : up;
}

/** Replicas mostly report the same, so each route and Deployment is listed once, as it was last. */
function merge(reports: readonly Report[], errors: string[]): Outcome {
  const changes = new Map(reports.flatMap(({ changes }) => changes.map((change) => [change.route.id, change])));
  return {
    changes: [...changes.values()],
    refusals: new Map(reports.flatMap(({ refusals }) => [...refusals])),
    failures: [...errors, ...reports.flatMap(({ failures }) => failures)],
  };
}

import type { Key } from "../plan/model.ts";
import { ALL } from "../plan/scope.ts";
import { covers, type Versions } from "../plan/view.ts";
import type { Sighting } from "./hint.ts";
import type { Pass } from "./pass.ts";

/** Restoring etcd from a backup turns resourceVersions back, so no list is trusted for long. */
const TRUSTED_MS = 30_000;

/** Knows which events tell of changes that a finished pass has already seen. */
export class Coverage {
  readonly #lists = new Map<string, { versions: Versions; until: number }>();
  /** Seen, but not yet found right in Caddy. */
  readonly #unsettled = new Set<Key>();

  update({ view, plan }: Pass): void {
    const until = Date.now() + TRUSTED_MS;
    for (const [namespace, list] of this.#lists) if (list.until < Date.now()) this.#lists.delete(namespace);
    for (const key of this.#unsettled) if (covers(view, key)) this.#unsettled.delete(key);
    for (const key of plan.touched.keys) this.#unsettled.add(key);
    if (view.failures.some(({ forbidden, part }) => !forbidden || part === "policies")) this.#lists.clear();
    else for (const [namespace, versions] of view.versions) this.#lists.set(namespace, { versions, until });
  }

  includes({ kind, version, namespace, deployment }: Sighting): boolean {
    if (this.#unsettled.has(deployment)) return false;
    return [namespace, ALL].some((listed) => {
      const list = this.#lists.get(listed);
      return list !== undefined && list.until > Date.now() && Number(version) <= Number(list.versions[kind]);
    });
  }

  forget(): void {
    this.#lists.clear();
  }
}

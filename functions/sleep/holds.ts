import { type Key, namespaceOf } from "../plan/model.ts";
import { MAX_HELD, MAX_HELD_PER_WORKSPACE } from "../runtime/limits.ts";

/** One held request. Aborting it ends the hold. */
type Hold = AbortController;

/** Counts the requests that are held, and shares out the room among namespaces. */
export class Holds {
  size = 0;

  /** Oldest first. */
  readonly #byNamespace = new Map<string, Map<Hold, Key>>();
  readonly #counts = new Map<Key, number>();

  /** Returns nothing if there is no room. When all is taken, the namespace that has most gives up its newest. */
  add(deployment: Key): Hold | undefined {
    if ((this.#counts.get(deployment) ?? 0) >= MAX_HELD_PER_WORKSPACE) return undefined;
    const namespace = namespaceOf(deployment);
    const own = this.#byNamespace.get(namespace) ?? new Map<Hold, Key>();
    if (this.size >= MAX_HELD) {
      const most = [...this.#byNamespace.values()].reduce((a, b) => (b.size > a.size ? b : a));
      if (most.size <= own.size + 1) return undefined;
      [...most.keys()].at(-1)?.abort();
    }
    const hold = new AbortController();
    this.#byNamespace.set(namespace, own.set(hold, deployment));
    this.#count(deployment, 1);
    hold.signal.addEventListener("abort", () => {
      own.delete(hold);
      if (own.size === 0) this.#byNamespace.delete(namespace);
      this.#count(deployment, -1);
    });
    return hold;
  }

  #count(deployment: Key, change: number): void {
    const count = (this.#counts.get(deployment) ?? 0) + change;
    if (count > 0) this.#counts.set(deployment, count);
    else this.#counts.delete(deployment);
    this.size += change;
  }
}

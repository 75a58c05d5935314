/**
 * Keeps one result per object, for as long as that object lives and the inputs are the very same values.
 * The cache replaces only objects that have changed, so this is what makes a plan redo only what changed.
 */
export function memoizer<T>(): (owner: object, inputs: readonly unknown[], compute: () => T) => T {
  const kept = new WeakMap<object, { inputs: readonly unknown[]; value: T }>();
  return (owner, inputs, compute) => {
    const last = kept.get(owner);
    if (last && areSame(last.inputs, inputs)) return last.value;
    const value = compute();
    kept.set(owner, { inputs, value });
    return value;
  };
}

function areSame(a: readonly unknown[], b: readonly unknown[]): boolean {
  for (let index = 0; index < a.length; index++) if (a[index] !== b[index]) return false;
  return a.length === b.length;
}

/**
 * Makes one call at a time, and lets all who ask meanwhile share the next. So each caller gets the result of a
 * call that began after it asked.
 */
export function sharedCall<T>(call: () => Promise<T>): () => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    next ??= last.then(() => {
      next = undefined;
      return call();
    });
    last = next.catch(() => undefined);
    return next;
  };
}

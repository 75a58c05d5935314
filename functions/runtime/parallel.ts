/** Like `Promise.all` over a map, with at most `width` calls under way. */
export async function mapParallel<T, R>(
  items: readonly T[],
  width: number,
  call: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  const queue = items.entries();
  const work = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await call(item);
  };
  await Promise.all(items.slice(0, width).map(work));
  return results;
}

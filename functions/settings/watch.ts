import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Settings } from "./definitions.ts";

const POLL_MS = 1_000;

/** Polls, because a mounted ConfigMap changes by a swap of links that file watchers miss. Returns a way to stop. */
export function watchSettings(
  initial: Settings,
  load: () => Settings,
  log: Log,
  onChange: (next: Settings) => void,
): () => void {
  let current = initial;
  let complaint: string | undefined;
  const poll = (): void => {
    let next = current;
    try {
      next = load();
      complaint = undefined;
    } catch (error) {
      if (complaint !== messageOf(error))
        log.error(`Keeping the old settings, because the new are wrong: ${messageOf(error)}`);
      complaint = messageOf(error);
    }
    if (isDeepStrictEqual(next, current)) return;
    current = next;
    onChange(next);
  };
  const timer = initial.settingsDir ? setInterval(poll, POLL_MS) : undefined;
  return () => clearInterval(timer);
}

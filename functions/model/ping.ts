/** Reads the PingSource's schedule, so that the function, `doctor` and the alert agree on when a resync is due. */
import { Cron } from "croner";

/** A resync counts as missed this long after its ping, when the ping's retries are long over. */
export const PING_GRACE_MS = 10 * 60_000;

/** A time zone would load Intl's data at each cold start, so UTC goes without one. */
export const pingsOf = (schedule: string, timezone?: string): Cron =>
  new Cron(schedule, { ...(timezone ? { timezone } : { utcOffset: 0 }), sloppyRanges: true });

export function isSchedule(text: string): boolean {
  try {
    return text.split(/\s+/).length === 5 && pingsOf(text).nextRun() !== null;
  } catch {
    return false;
  }
}

/** The longest time between two pings. The sample starts on a Friday, so that it includes a weekend. */
export function longestGapMs(schedule: string): number {
  const times = pingsOf(schedule).nextRuns(2_000, new Date("2027-01-01")).map(Number);
  return Math.max(...times.slice(1).map((time, index) => time - Number(times[index])));
}

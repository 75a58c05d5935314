/** When a PingSource's schedule calls for a resync. The function, `doctor` and the alert all judge by the same. */
import { Cron } from "croner";

/** A ping's retries are over well within this. */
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

/** The pings that are looked at begin on a Friday, so that they span a weekend. */
export function longestGapMs(schedule: string): number {
  const times = pingsOf(schedule).nextRuns(2_000, new Date("2027-01-01")).map(Number);
  return Math.max(...times.slice(1).map((time, index) => time - Number(times[index])));
}

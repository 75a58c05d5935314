/** When a PingSource's schedule calls for a resync. `doctor` and the alert judge by the same. */
import { Cron } from "croner";

/** A ping's retries are over well within this. */
export const PING_GRACE_MS = 10 * 60_000;

export const pingsOf = (schedule: string, timezone = "UTC"): Cron =>
  new Cron(schedule, { timezone, sloppyRanges: true });

export function isSchedule(text: string): boolean {
  try {
    return text.split(/\s+/).length === 5 && pingsOf(text).nextRun() !== null;
  } catch {
    return false;
  }
}

/** The pings that are looked at begin on a Friday, so that they span a weekend. */
export function longestGapMs(schedule: string): number {
  const times = pingsOf(schedule).nextRuns(2_000, "2027-01-01").map(Number);
  return Math.max(...times.slice(1).map((time, index) => time - Number(times[index])));
}

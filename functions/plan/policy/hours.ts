/** The hours in which a policy keeps its workloads awake, as in `Mon-Fri 08:30-19:00`. */
import { quote } from "../../model/reasons.ts";
import type { Sleep } from "./fields.ts";

const DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const [HOUR, DAY, WEEK] = [60, 24 * 60, 7 * 24 * 60];
const ENTRY = /^(\D*)(\d\d?(?::[0-5]\d)?)-(\d\d?(?::[0-5]\d)?)$/;

/** In minutes on the zone's clock, counted from the start of Monday. */
interface Period {
  start: number;
  length: number;
}

export interface Hours {
  /** The entries that apply, as they were written. */
  entries: string[];
  periods: Period[];
  clock: Intl.DateTimeFormat;
}

/** Skips an entry that cannot be parsed. A bad time zone voids all entries, which would apply at the wrong time. */
export function parseHours({ awake = [], timeZone = "" }: Sleep): { hours?: Hours; mistakes: string[] } {
  if (awake.length === 0 && !timeZone) return { mistakes: [] };
  const parsed = awake.map((entry) => ({ entry: entry.trim(), periods: periodsOf(entry) }));
  const good = parsed.filter(({ periods }) => periods.length > 0);
  const mistakes = parsed
    .filter((one) => !good.includes(one))
    .map(({ entry }) => `${quote(entry)} in sleep.awake is ignored. Write hours as in "Mon-Fri 08:30-19:00".`);
  const clock = clockIn(timeZone.trim() || "UTC");
  if (!clock) mistakes.push(`sleep.awake is ignored: ${quote(timeZone)} is no IANA time zone, such as Europe/Berlin.`);
  if (!clock || good.length === 0) return { mistakes };
  const hours = { entries: good.map(({ entry }) => entry), periods: good.flatMap(({ periods }) => periods), clock };
  return { hours, mistakes };
}

function clockIn(timeZone: string): Intl.DateTimeFormat | undefined {
  // An abbreviation can stand for several zones, and Intl would pick one: BST is Bangladesh's.
  if (/^(?!utc|gmt)[a-z]{2,4}$/i.test(timeZone) && !/^(cuba|eire|iran)$/i.test(timeZone)) return undefined;
  try {
    return new Intl.DateTimeFormat("en", {
      timeZone,
      weekday: "long",
      hour: "numeric",
      minute: "numeric",
      hourCycle: "h23",
    });
  } catch {
    return undefined;
  }
}

/** Returns no periods for a bad entry. Hours that pass midnight belong to the day on which they begin. */
function periodsOf(entry: string): Period[] {
  const tidy = entry
    .trim()
    .toLowerCase()
    .split(/\s*[-–]\s*/)
    .join("-");
  const [, days = "", first = "", last = ""] = ENTRY.exec(tidy) ?? [];
  const [from, to] = [minutesIn(first), minutesIn(last)];
  // Refuse `9-5`, which would otherwise mean twenty hours from 09:00 to 05:00.
  const isAmbiguous = to < from && !last.includes(":");
  if (from >= DAY || to > DAY || from === to || isAmbiguous) return [];
  return daysIn(days).map((day) => ({ start: day * DAY + from, length: to - from + (to < from ? DAY : 0) }));
}

function minutesIn(time: string): number {
  const [hours = 0, minutes = 0] = time.split(":").map(Number);
  return hours * HOUR + minutes;
}

const dayOf = (name: string): number => DAYS.findIndex((day) => name.length >= 3 && day.startsWith(name));

function daysIn(text: string): number[] {
  const spans = (text.match(/[^\s,:]+/g) ?? ["mon-sun"]).map((span) => span.split("-").map(dayOf));
  if (spans.some((ends) => ends.length > 2 || ends.includes(-1))) return [];
  return spans.flatMap(([first = 0, last = first]) =>
    Array.from({ length: ((last - first + 7) % 7) + 1 }, (_, index) => (first + index) % 7),
  );
}

/** The minutes from `time` to the end of the awake period that it falls in, or zero if it falls in none. */
function minutesLeft({ periods, clock }: Hours, time: number): number {
  const parts = Object.fromEntries(clock.formatToParts(time).map(({ type, value }) => [type, value]));
  const minute = dayOf(String(parts.weekday).toLowerCase()) * DAY + minutesIn(`${parts.hour}:${parts.minute}`);
  return Math.max(0, ...periods.map(({ start, length }) => length - ((minute - start + WEEK) % WEEK)));
}

export const isWithin = (hours: Hours | undefined, time: number): boolean =>
  hours !== undefined && minutesLeft(hours, time) > 0;

/** The first moment from `time` on that is outside the awake hours. Infinity if they never end. */
export function firstOutside(hours: Hours | undefined, time: number): number {
  if (!hours || !Number.isFinite(time)) return time;
  for (let at = time; at < time + WEEK * 60_000; ) {
    const left = minutesLeft(hours, at);
    if (left === 0) return at;
    // Advance by an hour at most, since daylight saving may move the clock on the way.
    at += Math.min(left, HOUR) * 60_000 - (at % 60_000);
  }
  return Number.POSITIVE_INFINITY;
}

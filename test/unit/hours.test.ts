import assert from "node:assert/strict";
import { test } from "node:test";
import { firstOutside, isWithin, parseHours } from "../../functions/plan/policy/hours.ts";

const parse = (awake: string[], timeZone?: string) => parseHours({ awake, timeZone } as never);

/** 4 January 2027 is a Monday. */
const DATES = { Mon: "04", Tue: "05", Wed: "06", Thu: "07", Fri: "08", Sat: "09", Sun: "10" };
const at = (time: string) => Date.parse(`2027-01-${DATES[time.slice(0, 3)]}T${time.slice(4)}Z`);

for (const [entry, inside, outside] of [
  ["Mon-Fri 08:30-19:00", ["Mon 08:30", "Fri 18:59"], ["Mon 08:29", "Fri 19:00", "Sat 12:00"]],
  ["mon-fri 8:30-19:00", ["Wed 08:30"], ["Wed 08:29", "Sun 12:00"]],
  ["Sat,Sun 10:00-14:00", ["Sat 10:00", "Sun 13:59"], ["Mon 12:00", "Fri 12:00"]],
  [" MONDAY – wednesday, Fri:  9 - 17 ", ["Tue 09:00", "Fri 16:59"], ["Thu 12:00", "Fri 17:00"]],
  ["10:00-14:00", ["Mon 10:00", "Sun 13:00"], ["Thu 14:00"]],
  ["Fri-Mon 10:00-14:00", ["Fri 10:00", "Sun 10:00", "Mon 10:00"], ["Tue 10:00", "Thu 10:00"]],
  ["Fri 22:00-06:00", ["Fri 22:00", "Sat 05:59"], ["Fri 05:00", "Sat 06:00", "Sat 22:00"]],
  ["Sun 22:00-02:00", ["Sun 23:59", "Mon 01:59"], ["Mon 02:00", "Sun 01:00"]],
  ["Tue 00:00-24:00", ["Tue 00:00", "Tue 23:59"], ["Mon 23:59", "Wed 00:00"]],
] as const) {
  test(`hours: ${entry}`, () => {
    const { hours, mistakes } = parse([entry]);
    assert.deepEqual([[...inside, ...outside].filter((time) => isWithin(hours, at(time))), mistakes], [inside, []]);
  });
}

for (const entry of ["", "Mon-Fri", "Mo-Fr 8-17", "weekdays 8-17", "9-5", "9am-5pm", "8:60-17", "8-25", "9:00-9:00"]) {
  test(`"${entry}" is named as a mistake, and the other entries still apply`, () => {
    const { hours, mistakes } = parse([entry, "Sat 10-14"]);
    assert.deepEqual([hours.entries, mistakes.length], [["Sat 10-14"], 1]);
    assert(mistakes[0].startsWith(`"${entry}" in sleep.awake`), mistakes[0]);
  });
}

test("of abbreviations, only UTC and GMT count as a zone", () => {
  const zones = ["BST", "ist", "CET", "PST", "utc", "GMT", "Cuba", "Japan"];
  assert.deepEqual(
    zones.filter((zone) => parse(["0-24"], zone).hours),
    ["utc", "GMT", "Cuba", "Japan"],
  );
});

test("a zone that does not exist is named, and no hours apply", () => {
  const { hours, mistakes } = parse(["0-24"], "Europe/Berlim");
  assert.equal(hours, undefined);
  assert.match(mistakes.join(), /"Europe\/Berlim" is no IANA time zone/);
});

for (const [name, entries, zone, from, end] of [
  ["in winter", ["08:30-19:00"], "Europe/Berlin", "2027-01-04T07:30Z", "2027-01-04T18:00Z"],
  ["in summer", ["08:30-19:00"], " europe/berlin ", "2027-07-05T06:30Z", "2027-07-05T17:00Z"],
  ["when the clock goes forward", ["Sat 22:00-06:00"], "Europe/Berlin", "2027-03-27T21:00Z", "2027-03-28T04:00Z"],
  ["when the clock goes back", ["Sat 22:00-06:00"], "Europe/Berlin", "2027-10-30T20:00Z", "2027-10-31T05:00Z"],
  ["where Monday begins on Sunday", ["Mon 08:00-09:00"], "Pacific/Auckland", "2027-01-03T19:00Z", "2027-01-03T20:00Z"],
  ["when two entries meet", ["8-12", "12-15:15"], undefined, "2027-01-04T08:00Z", "2027-01-04T15:15Z"],
] as const) {
  test(`hours begin and end by the zone's clock ${name}`, () => {
    const { hours } = parse([...entries], zone);
    const [start, before] = [Date.parse(from), Date.parse(from) - 1];
    assert.deepEqual([firstOutside(hours, before), firstOutside(hours, start)], [before, Date.parse(end)]);
  });
}

test("hours that cover the whole week have no end", () => {
  assert.equal(firstOutside(parse(["0-24"]).hours, at("Mon 12:00")), Number.POSITIVE_INFINITY);
});

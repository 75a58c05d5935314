import assert from "node:assert/strict";
import { test } from "node:test";
import { extendCoverage, idlenessOf } from "../../functions/sleep/idleness.ts";
import { range } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";

const MINUTE = 60_000;

/** A socket counts until the ping that finds it closed. */
const pingsLate = (sockets: unknown[]) => (sockets.length > 0 ? 2 : 1);

/** Idle times of hours, which no test on real Caddy can wait for, against a Caddy that forgets after one. */
test("over days of requests, sockets and missed pings, nothing sleeps early, nor late unless in doubt (seeds 1 to 200)", () => {
  for (const seed of range(200)) {
    const random = seeded(seed + 1);
    const after = random.pick([10, 30, 90, 240]) * MINUTE;
    const outage = random.chance(0.3) ? [100 * MINUTE, (100 + random.below(200)) * MINUTE] : [0, 0];
    const requests = range(random.below(6)).map(() => random.below(600) * MINUTE);
    const sockets = range(random.below(3)).map(() => {
      const from = random.below(600) * MINUTE;
      return { from, to: from + random.below(200) * MINUTE };
    });
    const workload = {
      createdAt: 0,
      replicas: 1,
      annotations: {},
      activity: { requestAt: 0, streamAt: 0, streaming: false },
    };
    const settings = { after: after / 1000 };
    const hosts = [{ route: { config: { sleep: settings } } }];
    const pods = [{ address: "pod", ready: true, readyAt: 0, createdAt: 0 }];
    const group = { rule: { settings }, members: [{ workload, role: "manager", rivals: [], hosts, pods }] };

    let [coverage, sleptAt] = [undefined, undefined];
    const lastActivity = (now: number) =>
      Math.max(
        0,
        ...requests.filter((at) => at <= now),
        ...sockets.filter(({ from }) => from <= now).map(({ to }) => Math.min(to, now)),
      );
    for (let now = 5 * MINUTE; sleptAt === undefined && now < 2_000 * MINUTE; now += 5 * MINUTE) {
      if (now > outage[0] && now < outage[1]) continue;
      const since = Math.max(0, now - 60 * MINUTE);
      const latest = (times: number[]) => Math.max(0, ...times.filter((at) => at >= since && at <= now));
      const traffic = {
        requestAt: latest([...requests, ...sockets.map(({ from }) => from)]),
        streamBeganAt: latest(sockets.map(({ from }) => from)),
        hasStream: sockets.some(({ from, to }) => from <= now && now < to),
      };
      const activity = { readAt: now, replicas: ["a"], since, traffic: new Map([["pod", traffic]]) };
      const { sleepsAt, records } = idlenessOf(group as never, activity, coverage);
      workload.activity = records[0]?.record ?? workload.activity;
      coverage = extendCoverage(coverage, activity);
      if (sleepsAt <= now) sleptAt = now;
    }
    const idleFor = sleptAt - lastActivity(sleptAt);
    assert(idleFor >= after, `seed ${seed + 1} slept early`);
    assert(outage[1] > 0 || idleFor <= after + pingsLate(sockets) * 5 * MINUTE, `seed ${seed + 1} slept late`);
  }
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { parseHours } from "../../functions/plan/policy/hours.ts";
import { decide } from "../../functions/sleep/decide.ts";

const NOW = Date.parse("2027-01-04T12:00:00Z");

/** What each word makes of a member. Without any, it is awake and Ready, has a host, and its clock runs. */
const WORDS = {
  announced: (one) => Object.assign(one.workload, { sleep: "asleep" }),
  asleep: (one) => Object.assign(one.workload, { sleep: "asleep", replicas: 0 }) && one.pods.pop(),
  woken: (one) => Object.assign(one.workload, { sleep: "superseded" }),
  restored: (one) => Object.assign(one.workload, { sleep: "restored", replicas: 0 }) && one.pods.pop(),
  stopped: (one) => Object.assign(one.workload, { replicas: 0 }) && one.pods.pop(),
  starting: (one) => Object.assign(one.pods[0], { ready: false }),
  slow: (one) => Object.assign(one.pods[0], { ready: false, createdAt: NOW - 30_000 }),
  crashing: (one) => Object.assign(one.pods[0], { ready: false, waitingReason: "CrashLoopBackOff" }),
  "opted-out": (one) =>
    Object.assign(one.workload, { annotations: { "gitspace.caddy.enabled": "false" } }) &&
    Object.assign(one, { hosts: [{}] }) &&
    WORDS.new(one),
  "route-lost": (one) => Object.assign(one, { hosts: [{ refusal: { reason: "InvalidPort" } }] }) && WORDS.new(one),
  "invalid-host": (one) => Object.assign(one, { hosts: [] }) && WORDS.new(one),
  "keep-awake": (one) => Object.assign(one.workload, { annotations: { "gitspace.caddy.keep-awake": "true" } }),
  contested: (one) => Object.assign(one, { rivals: ["staging"] }),
  second: (one) => Object.assign(WORDS.contested(one), { role: "second" }),
  new: (one) => Object.assign(one.workload, { activity: undefined }),
};

const rule = (settings = {}) => ({
  settings: { after: 1_800, holdFor: 60, ...settings },
  hours: parseHours(settings as never).hours,
});
const RULES = {
  alone: rule(),
  together: rule({ together: true }),
  "in hours": rule({ together: true, awake: ["Mon 8-19"] }),
  "after hours": rule({ together: true, awake: ["Mon 8-12"] }),
  "no policy": undefined,
  "broken policy": "unknown",
};

const idleness = (sleepsAt: number, cutsSockets = false) => ({ activeAt: 0, sleepsAt, cutsSockets });
const OCCASIONS = {
  sync: () => ({ on: "sync" }),
  request: ([member]) => ({ on: "request", member, host: "site.example.com" }),
  idle: () => ({ on: "check", idleness: idleness(NOW) }),
  maxAwake: () => ({ on: "check", idleness: idleness(NOW, true) }),
  busy: () => ({ on: "check", idleness: idleness(NOW + 1) }),
  "no clock": () => ({ on: "check", idleness: undefined }),
};

function memberOf(words: string, index: number, sleep: unknown) {
  const member = {
    workload: { name: `member-${index}`, replicas: 1, annotations: {}, activity: { requestAt: NOW } },
    hosts: [{ route: { config: { sleep: typeof sleep === "object" } } }],
    pods: [{ ready: true, createdAt: NOW - 1_000 }],
    sleep,
    role: "manager",
    rivals: [],
  };
  for (const word of words.split(" ").filter((one) => one !== "awake")) WORDS[word](member);
  return member;
}

/** The rule, the occasion, the members, and the action for each. A request is for the first member. */
for (const [ruleName, occasion, given, expected, why = /(?:)/] of [
  ["alone", "sync", "awake", "-"],
  ["alone", "sync", "asleep", "-"],
  ["alone", "sync", "new", "start-clock"],
  ["alone", "busy", "awake", "-"],
  ["alone", "no clock", "starting", "-"],
  ["alone", "idle", "awake", "announce"],
  ["alone", "idle", "announced", "scale-down", /since it was idle/],
  ["alone", "maxAwake", "announced", "scale-down", /since maxAwake has passed/],
  ["alone", "busy", "announced", "wake", /in use/],
  ["alone", "sync", "announced", "-"],
  ["alone", "request", "announced", "wake"],
  ["alone", "request", "asleep", "wake", /for a request to site.example.com/],
  ["alone", "request", "stopped", "-"],
  ["alone", "sync", "woken starting", "settle"],
  ["alone", "idle", "woken", "settle"],
  ["alone", "sync", "woken stopped", "settle"],
  ["alone", "sync", "restored", "wake", /backup/],
  ["alone", "sync", "asleep keep-awake", "wake", /keep-awake on member-0/],
  ["alone", "sync", "asleep contested", "wake", /two installations select member-0/],
  ["alone", "sync", "asleep second", "-"],
  ["alone", "sync", "new second", "-"],
  ["alone", "sync", "asleep route-lost", "-"],
  ["alone", "sync", "asleep invalid-host", "-"],
  ["alone", "sync", "asleep opted-out", "wake", /no host/],
  ["no policy", "sync", "asleep", "wake", /no longer meant to sleep/],
  ["no policy", "sync", "awake", "stop-clock"],
  ["broken policy", "sync", "asleep", "-"],
  ["broken policy", "sync", "awake", "-"],
  ["broken policy", "request", "asleep", "wake"],

  ["together", "busy", "awake, opted-out", "-, -"],
  ["together", "idle", "awake, opted-out, crashing, stopped", "announce, announce, announce, -"],
  ["together", "idle", "announced, announced opted-out, stopped", "scale-down, scale-down, -"],
  ["together", "idle", "asleep, announced", "-, scale-down"],
  ["together", "idle", "announced, awake", "wake, -"],
  ["together", "busy", "announced, announced", "wake, wake"],
  ["together", "idle", "awake, woken", "-, settle"],
  ["together", "request", "asleep, asleep opted-out, stopped", "wake, wake, -"],
  ["together", "sync", "asleep, asleep opted-out, stopped", "-, -, -"],
  ["together", "sync", "asleep, opted-out", "wake, -", /member-1 of its group is awake/],
  ["together", "sync", "asleep, woken", "wake, -"],
  ["together", "sync", "asleep, asleep keep-awake", "wake, wake", /keep-awake on member-1/],
  ["together", "sync", "asleep, stopped keep-awake", "-, -"],
  ["together", "sync", "stopped, asleep opted-out", "-, wake", /no host/],
  ["together", "sync", "woken, woken starting", "-, -"],
  ["together", "sync", "woken, woken", "settle, settle"],
  ["together", "sync", "woken, woken crashing", "settle, settle"],
  ["together", "sync", "woken, woken slow", "settle, settle"],
  ["together", "sync", "woken, starting", "settle, -"],
  ["together", "request", "crashing new, awake", "start-clock, -"],
  ["together", "request", "crashing, awake", "-, -"],

  ["in hours", "idle", "awake, awake", "-, -"],
  ["in hours", "maxAwake", "awake", "-"],
  ["in hours", "idle", "announced", "wake"],
  ["in hours", "sync", "asleep, asleep opted-out, stopped", "wake, wake, -", /awake hours/],
  ["after hours", "idle", "awake, awake", "announce, announce"],
  ["after hours", "sync", "asleep", "-"],
] as const) {
  test(`${ruleName}, ${occasion}: ${given} → ${expected}`, () => {
    const sleep = RULES[ruleName];
    const members = given.split(", ").map((words, index) => memberOf(words, index, sleep));
    const group = { rule: sleep === "unknown" ? undefined : sleep, members };
    const steps = decide(group as never, { now: NOW, ...OCCASIONS[occasion](members) } as never);
    assert.equal(members.map((one) => steps.find(({ member }) => member === one)?.action ?? "-").join(", "), expected);
    for (const step of steps) assert.match(step.why, why);
  });
}

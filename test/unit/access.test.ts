import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment } from "../sandbox/objects.ts";
import { checkingOwners, planOf } from "../support/planning.ts";

function accessUnder(annotations: object, ownership = {}) {
  const ide = deployment("ide", {
    ports: { ide: 8089, web: 3000, api: 8000 },
    annotations: { owner: "dev", ports: "3000, api", ...annotations },
  });
  const settings = { ALLOWED_DOMAINS: "default=example.org" };
  const { routeAt, refusalsOf } = planOf([ide, ...checkingOwners(ownership)], { settings });
  const guestsAt = (host: string) => {
    const { access, config } = routeAt(host);
    if (!access) return config.answer;
    const { users, groups, audience } = access;
    return [...users, ...groups.map((name) => `group:${name}`), ...(audience === "named" ? [] : [audience])].join();
  };
  const [first] = refusalsOf("ide");
  return {
    guestsAt,
    guests: ["ide", "ide-3000", "ide-api"].map(guestsAt),
    why: first ? `${first.reason}: ${first.message}` : "",
  };
}

const NOBODY = ["", "", ""];
const OWNERLESS = Array(3).fill("ownerless");
const PUBLIC = { allowPublic: true };

/** Annotations and `ownership`. Then the guests of the main port, port 3000 and the port `api`, and the first mistake. */
const CASES: Array<[object, object, string[], RegExp?]> = [
  [{}, {}, NOBODY],
  [{ share: "qa" }, {}, ["qa", "", ""]],
  [{ share: "ide=qa, 8089=ops" }, {}, ["ops,qa", "", ""]],
  [{ share: "web=qa, 3000=QA, 8000=group:a" }, {}, ["", "qa", "group:a"]],
  [{ share: "qa", "default.port": "web" }, {}, ["qa", "qa", ""]],
  [{ share: "Signed-In" }, {}, ["signed-in", "", ""]],
  [{ share: "3000=public" }, PUBLIC, ["", "public", ""]],
  [{ share: "3000=signed-in, 3000=public" }, PUBLIC, ["", "public", ""]],
  [{ share: "3000=public" }, {}, NOBODY, /^ShareNotAllowed: .*lacks allowPublic/],
  [{ share: "3000=signed-in, 3000=public" }, {}, ["", "signed-in", ""], /^ShareNotAllowed/],
  [{ share: "public, api=public" }, PUBLIC, ["", "", "public"], /^ShareNotAllowed: The main port cannot be public/],
  [{ share: "8089=public, ide=public" }, PUBLIC, NOBODY, /The main port cannot be public/],
  [{ share: "3000=public", "default.port": "web" }, PUBLIC, NOBODY, /The main port cannot be public/],
  [{ share: "3000=qa, 8000 eve@x.org" }, {}, NOBODY, /^InvalidAnnotation: .*"8000 eve@x.org" is not \[PORT=\]/],
  [{ share: "3000=qa, 8000=groups:a" }, {}, NOBODY, /^InvalidAnnotation: .*"8000=groups:a" is not/],
  [{ share: "3000=qa, 99999=public" }, PUBLIC, NOBODY, /^InvalidAnnotation: .*does not start with a port/],
  [{ share: "3000=qa, 8000=group:" }, {}, NOBODY, /^InvalidAnnotation: .*needs a name/],
  [{ share: `3000=qa, ${"x".repeat(2048)}` }, {}, NOBODY, /^InvalidAnnotation: .*longer than 2048/],
  [
    { share: "qa until 2999-01-31T18:00Z, ops UNTIL 2001-01-31, 3000=group:a  until  2999-01-31" },
    {},
    ["qa", "group:a", ""],
  ],
  [{ share: 'user:"wait until dark"' }, {}, ["wait until dark", "", ""]],
  [{ share: "3000=public until 2999-01-31" }, PUBLIC, ["", "public-for-now", ""]],
  [{ share: "3000=public until 2999-01-31, 3000=public" }, PUBLIC, ["", "public", ""]],
  ...["", "friday", "2999-02-31", "2999-01-31T18:00", "31.1.2999"].map((time): (typeof CASES)[number] => [
    { share: `ops, qa until ${time}` },
    {},
    NOBODY,
    /^InvalidAnnotation: .*does not end in a date/,
  ]),
  [{ owner: " ", share: "3000=public" }, PUBLIC, OWNERLESS, /^NoOwner: .*has no gitspace.caddy.owner/],
  [{ owner: "group: " }, {}, OWNERLESS, /^InvalidAnnotation: .*cannot name/],
];

for (const [annotations, ownership, expected, mistake = /^$/] of CASES) {
  test(`${JSON.stringify(annotations).slice(0, 70)} under ownership: ${JSON.stringify(ownership)}`, () => {
    const { guests, why } = accessUnder(annotations, ownership);
    assert.deepEqual(guests, expected);
    assert.match(why, mistake);
  });
}

for (const [time, end] of [
  ["2027-01-31", "2027-02-01T00:00:00Z"],
  ["2027-01-31T18:00Z", "2027-01-31T18:00:00Z"],
  ["2027-01-31 18:00:30 +01:00", "2027-01-31T17:00:30Z"],
  ["2027-01-31t18:00 utc", "2027-01-31T18:00:00Z"],
]) {
  test(`a share until ${time} admits up to ${end}`, () => {
    const objects = [
      deployment("ide", { annotations: { owner: "dev", share: `qa until ${time}` } }),
      ...checkingOwners(),
    ];
    const usersAt = (now: number) => planOf(objects, { now }).routeAt("ide").access.users;
    assert.deepEqual([usersAt(Date.parse(end) - 1), usersAt(Date.parse(end))], [["qa"], []]);
  });
}

test("a share that the function knows of ends also while its namespace cannot be read", () => {
  const annotations = { owner: "dev", ports: "3000", share: "ops, qa until 2027-01-31, 3000=public until 2027-01-31" };
  const objects = [deployment("ide", { annotations }), ...checkingOwners(PUBLIC)];
  const held = planOf(objects, { now: Date.parse("2027-01-30") }).routes as never;
  const failures = [{ namespace: "default", part: "workloads", message: "403" }];
  const { routeAt } = planOf(objects, { now: Date.parse("2027-02-01"), held, failures });
  assert.deepEqual([routeAt("ide").access.users, routeAt("ide-3000").access.audience], [["ops"], "named"]);
});

test("a custom host has the main port's guests, and a warning if the login cookie does not cover it", () => {
  const { guestsAt, why } = accessUnder({ hosts: "ide.example.org", share: "qa, 3000=ops" });
  assert.equal(guestsAt("ide.example.org"), "qa");
  assert.match(why, /^OutsideLoginDomain: The login cookie of login.example.com does not cover ide.example.org/);
});

test("the status of a policy shows how to write an ambiguous entry of deny", () => {
  const conditionFor = (entry: string) =>
    planOf(checkingOwners({ deny: [entry] })).conditionOf("owners", "AmbiguousDeny");
  assert.match(conditionFor("a@x.org, b@x.org").message, /"a@x.org, b@x.org" in ownership.deny .* an entry of its own/);
  assert.equal(conditionFor("group:a"), undefined);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { stateOf } from "../../functions/caddy/caddy.ts";
import { policiesOf } from "../../functions/render/table.ts";
import { nextWrite } from "../../functions/routing/next-write.ts";

const options = { tableAddress: "unix//lookup", streamCloseDelay: "24h" } as never;
const routesOf = (upstream: string, policy = {}) =>
  new Map([
    ["k8s-a-b", { id: "k8s-a-b", host: "b.example.com", upstream, config: { answer: "proxy", ...policy } }],
  ]) as never;

const [NONE, OLD, MOVED] = [new Map(), routesOf("192.0.2.1:80"), routesOf("192.0.2.2:80")];
const [GUARDED, LIMITED] = [{ allowCIDRs: ["10.0.0.0/8"] }, { maxRequestBody: 1 }].map((one) =>
  routesOf("192.0.2.1:80", one),
);
const DUE = { at: 1, unread: {} };
const LISTED_AT = 100;

const lookupFor = (...all) => ({ policies: [...new Map(all.flatMap((routes) => [...policiesOf(routes, options)]))] });
const rowsOf = (routes) => ({ routes, ids: [...policiesOf(routes, options).keys()] });

const OURS = { revision: "us.1", intact: true, firstSeenAt: LISTED_AT + 1, hasUnconfirmedWrite: false };
const THEIRS = { revision: "them.1" };
const SEEN_BEFORE_LIST = { firstSeenAt: LISTED_AT - 1 };
const EMPTY = { revision: undefined, intact: false, routes: NONE, ids: [], lookup: undefined, resyncDue: undefined };
const [EDITED, UNCONFIRMED] = [{ intact: false }, { hasUnconfirmedWrite: true }];

/** Each case says how it differs from a replica that holds OLD, as we wrote it, and should hold OLD. */
function stepFor({ proxy = {}, table = {}, ...wanted }, hasTable = true) {
  const observed = hasTable
    ? stateOf(
        { ...OURS, routes: NONE, lookup: lookupFor(OLD), ...proxy } as never,
        { ...OURS, ...rowsOf(OLD), resyncDue: DUE, options, ...table } as never,
      )
    : stateOf({ ...OURS, routes: OLD, ...proxy } as never, undefined);
  const usual = { routes: OLD, resyncDue: DUE, listedAt: LISTED_AT, writer: "us", sparePolicies: 0 };
  return nextWrite(observed, { ...usual, incomplete: false, reload: false, ...wanted });
}
const nameOf = (step) => step.to ?? step;

const WITH_TABLE: Array<[string, object, string]> = [
  ["nothing differs", {}, "done"],
  ["equal routes that are other objects", { routes: routesOf("192.0.2.1:80") }, "done"],
  ["a Pod has moved", { routes: MOVED }, "table"],
  ["the next ping is later", { resyncDue: { at: 2, unread: {} } }, "table"],
  ["the last route goes", { routes: NONE }, "table"],
  ["a row was edited by hand", { table: EDITED }, "table"],
  ["the proxy was edited by hand", { proxy: EDITED }, "proxy"],
  ["a reload is asked for", { reload: true }, "proxy"],

  ["a new policy reaches the proxy first", { routes: GUARDED }, "proxy"],
  ["and then the table", { routes: GUARDED, proxy: { lookup: lookupFor(GUARDED, OLD) } }, "table"],
  ["a policy that no row uses any more causes no reload", { proxy: { lookup: lookupFor(GUARDED, OLD) } }, "done"],
  ["the proxy has lost a policy that the rows use", { routes: GUARDED, table: rowsOf(GUARDED) }, "proxy"],

  [
    "an empty proxy waits until stale rows are replaced",
    { proxy: { ...EMPTY, ...SEEN_BEFORE_LIST }, routes: MOVED },
    "table",
  ],
  ["and is then pointed at the table", { proxy: { ...EMPTY, ...SEEN_BEFORE_LIST } }, "proxy"],
  ["an empty table is filled with no reload", { table: { ...EMPTY, ...SEEN_BEFORE_LIST } }, "table"],
  [
    "a config in another format is replaced table first",
    { proxy: { ...EMPTY, ...THEIRS, ...SEEN_BEFORE_LIST }, table: { ...EMPTY, ...THEIRS, ...SEEN_BEFORE_LIST } },
    "table",
  ],

  ["another instance has written what we want", { table: THEIRS }, "done"],
  ["another instance has written the table since we listed", { table: THEIRS, routes: MOVED }, "list-first"],
  ["another instance has written the proxy since we listed", { proxy: THEIRS, routes: MOVED }, "list-first"],
  ["we listed after seeing its write", { table: { ...THEIRS, ...SEEN_BEFORE_LIST }, routes: MOVED }, "table"],
  ["the table was emptied since we listed", { table: EMPTY }, "list-first"],
  ["the proxy was emptied since we listed", { proxy: EMPTY }, "list-first"],

  ["a write to the table may yet land", { table: UNCONFIRMED }, "table"],
  ["a write to the proxy may yet land", { proxy: UNCONFIRMED }, "proxy"],

  [
    "an unreadable cluster does not make an empty Caddy Ready",
    { table: EMPTY, routes: NONE, incomplete: true },
    "done",
  ],
  ["a cluster without Deployments does", { table: { ...EMPTY, ...SEEN_BEFORE_LIST }, routes: NONE }, "table"],
  ["and so do some routes", { table: { ...EMPTY, ...SEEN_BEFORE_LIST }, incomplete: true }, "table"],
];

for (const [name, difference, expected] of WITH_TABLE)
  test(`with a table, ${name}: ${expected}`, () => assert.equal(nameOf(stepFor(difference)), expected));

const INLINE: Array<[string, object, string]> = [
  ["nothing differs", {}, "done"],
  ["a Pod has moved", { routes: MOVED }, "inline"],
  ["a new policy", { routes: GUARDED }, "inline"],
  ["the next ping is later", { resyncDue: { at: 2, unread: {} } }, "done"],
  ["it was edited by hand", { proxy: EDITED }, "inline"],
  ["a reload is asked for", { reload: true }, "inline"],
  ["a write may yet land", { proxy: UNCONFIRMED }, "inline"],
  ["another instance has written since we listed", { proxy: THEIRS, routes: MOVED }, "list-first"],
  ["we listed after seeing its write", { proxy: { ...THEIRS, ...SEEN_BEFORE_LIST }, routes: MOVED }, "inline"],
  ["it is empty, and the cluster unreadable", { proxy: EMPTY, routes: NONE, incomplete: true }, "done"],
];

for (const [name, difference, expected] of INLINE)
  test(`inline, ${name}: ${expected}`, () => assert.equal(nameOf(stepFor(difference, false)), expected));

test("a reloaded proxy keeps the policies of the present rows, and unused ones only while there is room", () => {
  const unused = routesOf("192.0.2.1:80", { maxRequestBody: 2 });
  const change = { routes: GUARDED, table: rowsOf(LIMITED), proxy: { lookup: lookupFor(unused, LIMITED) } };
  const kept = (sparePolicies: number) => (stepFor({ ...change, sparePolicies }) as { policies }).policies;
  assert.deepEqual(kept(0), lookupFor(GUARDED, LIMITED).policies);
  assert.deepEqual(kept(1), lookupFor(GUARDED, LIMITED, unused).policies);
});

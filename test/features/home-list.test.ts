// A property: the home page's list and a real Caddy agree on who is named at each host.
import assert from "node:assert/strict";
import { test } from "node:test";
import { workspacesIn } from "../../functions/http/home/list.ts";
import { standingOf } from "../../functions/http/home/visitor.ts";
import { deployment, policy } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { type Random, seeded } from "../simulation/random.ts";
import { as, SIGN_IN } from "../support/login.ts";
import { requiringOwners, useRouter } from "../support/router.ts";

const router = useRouter(requiringOwners({ ownership: { home: "workspaces.example.com" } }));

/** Names that differ only in case, hold one another, or hold a separator or a mark of a pattern. */
const USERS = ["dev", "Dev", "dev2", "d.v", "zoë", "ZOË", "\u212Aim", "kim", "team-a", "a b"];
const GROUPS = ["team-a", "Team-A", "team-ab", "team", "dev", "a b", "b", "a|b", "t.*", "é", "É"];
const PORTS = { ide: 8089, web: 3000 };
const NAMES = range(6).map((index) => `w${index}`);

const some = <T>({ below }: Random, most: number, make: () => T) => range(below(most + 1)).map(make);
const someone = ({ chance, pick }: Random) => (chance(0.5) ? `user:"${pick(USERS)}"` : `group:"${pick(GROUPS)}"`);

function sharesFor(random: Random) {
  const { chance, pick } = random;
  const entry = (port: string) => () =>
    port +
    (chance(0.15) ? pick(["signed-in", "public"]) : someone(random)) +
    pick(["", "", " until 2001-01-01", " until 2999-01-01"]);
  return [...some(random, 2, entry("")), ...some(random, 2, entry("3000=")), ...(chance(0.1) ? ["a=b=c"] : [])];
}

function forwardFor(random: Random, home?: string) {
  const groupsSeparator = random.pick([undefined, undefined, ",", "|", " "]);
  const deny = some(random, 2, () => someone(random));
  return { ...SIGN_IN, ownership: { home, deny, groupsSeparator, allowPublic: random.chance(0.5) } };
}

function visitorFrom(random: Random) {
  const groups = some(random, 3, () => random.pick(GROUPS)).join(random.pick([",", ",", ", ", "|", " "]));
  return { user: random.pick(USERS), groups, address: "127.0.0.1" };
}

for (const seed of range(8)) {
  test(`seed ${seed}: the list offers nothing that Caddy refuses, and leaves out no host that names the visitor`, async () => {
    const random = seeded(seed);
    const workloads = NAMES.map((name) => ({ name, owner: someone(random), shares: sharesFor(random) }));
    const exception = {
      targetRefs: [{ namespace: "default", name: "w0" }],
      auth: { forward: forwardFor(random) },
      allowCIDRs: [random.pick(["127.0.0.0/8", "192.0.2.0/24"])],
    };
    const install = (keeps: (share: string) => boolean) =>
      router.apply(
        ...workloads.map(({ name, owner, shares }) =>
          deployment(name, { ports: PORTS, annotations: { owner, ports: "3000", share: shares.filter(keeps).join() } }),
        ),
      );
    await router.apply(
      policy("owners", { auth: { forward: forwardFor(random, "workspaces.example.com") } }, "platform"),
      policy("exception", exception, "platform"),
    );
    const visitors = range(12).map(() => visitorFrom(random));
    const hosts = NAMES.flatMap((name) => [`${name}.example.com`, `${name}-3000.example.com`]);
    const admitting = async ({ user, groups }) => {
      const statuses = await Promise.all(hosts.map((host) => router.statusAt(host, as(user, groups))));
      return hosts.filter((_, index) => statuses[index] === 200);
    };

    // Without the shares that name nobody, whoever Caddy admits is named.
    await install((share) => !/signed-in|public/.test(share));
    const naming = [];
    for (const visitor of visitors) naming.push(await admitting(visitor));
    assert.notDeepEqual(naming.flat(), []);

    await install(() => true);
    const { results, planned } = router.planned;
    const { forward } = planned.homes.get("workspaces.example.com").config.auth;
    for (const [index, visitor] of visitors.entries()) {
      const circumstances = { holders: planned.holders, standingAt: standingOf(visitor, forward), urlOf: String };
      const offered = workspacesIn(results, circumstances).flatMap(({ links }) =>
        links.flatMap(({ url }) => url ?? []),
      );
      const admitted = await admitting(visitor);
      const faults = {
        refused: offered.filter((host) => !admitted.includes(host)),
        leftOut: naming[index].filter((host) => !offered.includes(host)),
      };
      assert.deepEqual(faults, { refused: [], leftOut: [] }, JSON.stringify({ visitor, workloads }));
    }
  });
}

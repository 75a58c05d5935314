import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { deployment } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { GUESTS, greedy, largestPolicy, mostOf } from "../support/greedy.ts";
import { needsTable } from "../support/host-table.ts";
import { as } from "../support/login.ts";
import { requiringOwners, useRouter } from "../support/router.ts";

const SETTINGS = { ALLOWED_DOMAINS: "default=example.org" };
const [OWNER, GUEST] = [as("dev"), as(GUESTS.at(-1).toUpperCase())];
const sizeOfRows = async ({ caddy }) => JSON.stringify((await caddy.rows.admin("GET", "/config/")).json).length;

describe("a site with 20 hosts, whose 20 paths lead to a Deployment with 2 KB of shares", () => {
  const { hosts, paths, share } = mostOf("site", "api");
  const router = useRouter(
    [
      ...requiringOwners(),
      deployment("site", { annotations: { owner: "dev" } }),
      deployment("api", { annotations: { owner: "dev", "paths-from": "site" } }),
    ],
    SETTINGS,
  );
  const { annotate, serves, answers } = router;

  test("the rows grow with the sum of those, and not with their product", async () => {
    const sizeWith = async (extras) => {
      await annotate("site", { hosts: extras.hosts ?? null, paths: extras.paths ?? null, share: extras.share ?? null });
      await annotate("api", { share: extras.share ?? null });
      return sizeOfRows(router);
    };
    const plain = await sizeWith({});
    let sum = 0;
    for (const one of [{ hosts }, { paths }, { share }]) sum += (await sizeWith(one)) - plain;
    const together = (await sizeWith({ hosts, paths, share })) - plain;
    assert(together < 2 * sum, `${together} bytes together, and ${sum} one by one`);
  });

  test("each path works on each host, for those whom its target admits", async () => {
    await annotate("site", { hosts, paths, share: null });
    await annotate("api", { share });
    for (const host of ["site", ...hosts.split(",")]) {
      for (const path of ["/path-0", "/path-19/x"]) {
        await serves(host, "api", { path, ...GUEST });
        await answers(host, 403, { path, ...as("eve") });
      }
      await serves(host, "site", { path: "/path-20", ...OWNER });
      await answers(host, 403, GUEST);
    }
  });

  test("a path takes a POST only from its own host, and its target from every host of the site", async () => {
    const from = (origin: string, path = "/") => ({ method: "POST", path, ...as("dev", "", { origin }) });
    await serves("site-3.example.org", "api", from("https://site-3.example.org", "/path-1"));
    await answers("site-3.example.org", 403, from("https://site.example.com", "/path-1"));
    await serves("api", "api", from("https://site-18.example.org"));
    await answers("api", 403, from("https://site-19.example.org"));
  });
});

for (const further of ["hosts", "ports"] as const) {
  describe(`a namespace with 40 Deployments that each have the most ${further}, paths and shares`, () => {
    const names = range(40).map((index) => `big-${index}`);
    const modest = { owner: "dev", ports: "8089", share: "qa" };
    const router = useRouter(
      [
        ...requiringOwners(),
        ...names.map((name) => greedy("default", name, further)),
        deployment("modest", { annotations: modest }),
        greedy("neighbour", "next-door", "ports"),
      ],
      SETTINGS,
    );
    const { annotate, rollOut, remove, serves, answers } = router;
    const last = names.at(-1);

    test("the newest of them lose those, and its other Deployments and other namespaces keep theirs", async () => {
      await answers(last, 403, GUEST);
      await answers(further === "hosts" ? `${last}-0.example.org` : `${last}-3000`, 404, OWNER);
      await serves(names[0], names[0], GUEST);
      await serves("modest-8089", "modest", as("qa"));
      await serves("next-door", "neighbour/next-door", GUEST);
    });

    test("the table stays small", needsTable, async () => {
      assert((await sizeOfRows(router)) < 300_000);
    });

    test("their main hosts, new addresses and revocations still go through", async () => {
      for (const name of names) await serves(name, name, OWNER);
      const { headers } = await serves(last, last, OWNER);
      await rollOut(last);
      assert.notEqual((await serves(last, last, OWNER)).headers["x-pod"], headers["x-pod"]);
      await annotate(last, { owner: "next" });
      await answers(last, 403, OWNER);
      await annotate(names[0], { share: null });
      await answers(names[0], 403, GUEST);
    });

    test("they get them back once there is room", async () => {
      for (const name of names.slice(1, -1)) await remove("Deployment", name);
      await serves(last, last, GUEST);
    });
  });
}

describe("a namespace with 100 of the largest policies", () => {
  const names = range(100).map((index) => `app-${index}`);
  const router = useRouter([...names.map((name) => deployment(name)), deployment("other", { namespace: "neighbour" })]);
  let before: number;

  test("the newest hosts close once those pass its budget, and no other does", async () => {
    before = await sizeOfRows(router);
    await router.apply(...names.map((name, index) => largestPolicy("default", index, name)));
    assert.match((await router.serves(names[15])).headers["x-filler-0"], /^15x/);
    await router.answers(names[99], 503);
    await router.serves("other", "neighbour/other");
  });

  test("the table, which every change reloads, has none of their text", needsTable, async () => {
    assert((await sizeOfRows(router)) - before < 16_000);
  });
});

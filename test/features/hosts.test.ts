import assert from "node:assert/strict";
import { test } from "node:test";
import { isOldCaddy } from "../sandbox/programs.ts";
import { range } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { hostileText } from "../support/hostile.ts";
import { useRouter } from "../support/router.ts";

const router = useRouter([], { HOST_LABEL: "gitspace", ALLOWED_DOMAINS: "team-a = Example.ORG." });
const { deploy, annotate, remove, visit, answers, serves } = router;

test("with HOST_LABEL, the successor is routed when the old Deployment goes after it is Ready", async () => {
  const labels = { gitspace: "My_Space" };
  await deploy("space-v1", { labels });
  await deploy("space-v2", { labels });
  await serves("my-space", "space-v1");
  await remove("Deployment", "space-v1");
  await serves("my-space", "space-v2");
});

test("further ports get hosts and ids of their own", async () => {
  await deploy("ide", { ports: { main: 8089, web: 3000, docs: 4000 }, annotations: { ports: " 3000, Docs ,3000," } });
  assert.equal((await serves("ide-3000", "ide")).headers["x-port"], "3000");
  assert.equal((await serves("ide-docs", "ide")).headers["x-port"], "4000");
  assert.equal((await router.caddy.rows.admin("GET", "/id/k8s-default-ide:3000")).json.input, "ide-3000.example.com");
});

test("a main host beats an older Deployment's further host, even while it is stopped", async () => {
  await deploy("ide-3000", { replicas: 0 });
  await answers("ide-3000", 404);
  await remove("Deployment", "ide-3000");
  await serves("ide-3000", "ide");
});

test("custom hosts work only under the namespace's ALLOWED_DOMAINS", async () => {
  await deploy("team-a/shop", { annotations: { hosts: "https://Shop.Example.org/ , bücher.example.org." } });
  await serves("shop.example.org", "team-a/shop");
  await serves("xn--bcher-kva.example.org", "team-a/shop");
  for (const [key, host] of [
    ["thief", "thief.example.org"],
    ["team-a/squatter", "free.example.com"],
    ["team-a/suffix", "notexample.org"],
  ]) {
    await deploy(key, { annotations: { hosts: host } });
    assert.equal((await visit(host)).status, 404);
  }
});

test("hosts of different depth stay apart, in any letter case", {
  skip: isOldCaddy() && "Before 2.11, a Host with capitals gets 404",
}, async () => {
  await deploy("team-a/shallow", { annotations: { hosts: "team.example.org" } });
  await deploy("team-a/deep", { annotations: { hosts: "ide.team.example.org" } });
  await serves("TEAM.example.org:80", "team-a/shallow");
  await serves("IDE.team.Example.org", "team-a/deep");
  assert.equal((await visit("other.team.example.org")).status, 404);
});

test("generated annotations put no placeholder or wildcard into Caddy", async () => {
  const random = seeded(7);
  const keys = range(8).map((index) => `team-a/fuzz-${index}`);
  for (const key of keys) await deploy(key);
  for (const _ of range(6)) {
    for (const key of keys) {
      const blank = { "default.port": null, enabled: null, mode: null, service: null };
      const noise = random.chance(0.4) ? { [random.pick(Object.keys(blank))]: hostileText(random) } : {};
      await annotate(key, {
        ...blank,
        ...noise,
        ports: hostileText(random),
        hosts: `${hostileText(random)}.example.org`,
      });
    }
    const texts = [];
    JSON.stringify((await router.caddy.rows.admin("GET", "/config/")).json, (key, value) => {
      if ((key === "host" && Array.isArray(value)) || value?.["@id"]?.startsWith("k8s-"))
        texts.push(...Object.values(value).flat());
      return value;
    });
    assert(texts.length > 0);
    for (const text of texts) assert.match(text, /^[a-z0-9._:-]*$/);
  }
  await serves("ide");
});

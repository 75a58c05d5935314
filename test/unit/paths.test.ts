import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, split } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { planOf } from "../support/planning.ts";

const API = { ports: { main: 8089, hooks: 8081, admin: 9000 }, annotations: { ports: "8081", "paths-from": "web" } };

/** Where each place on the hosts of `web` leads, and the first mistake of `web`. */
function pathsUnder(paths: string, { api = {}, web = {}, others = [] } = {}) {
  const { routes, refusalsOf } = planOf(
    [
      deployment("web", { annotations: { paths, ...web } }),
      deployment("api", { ...API, annotations: { ...API.annotations, ...api } }),
      ...others,
    ],
    { settings: { ALLOWED_DOMAINS: "default=example.org" } },
  );
  const ends = [...routes.values()]
    .filter(({ path }) => path)
    .map(({ host, path, workload, upstream }) => [
      host.replace("web.example.com", "") + path,
      upstream ? `${split(workload)[1]}:${upstream.split(":")[1]}` : "nowhere",
    ]);
  const [first] = refusalsOf("web");
  return { ends: Object.fromEntries(ends), why: first ? `${first.reason}: ${first.message}` : "", routes };
}

const LONGEST = `/${"x".repeat(127)}`;

/** Each follows a sound entry for /api, which no mistake may affect. */
const ENTRIES: Array<[string, object, RegExp?]> = [
  [" /v1/ = API", { "/v1": "api:8089" }],
  ["api/v2/*=api", { "/api/v2": "api:8089" }],
  ["/a=api : hooks;/b=api:8081\n/c=api:main", { "/a": "api:8081", "/b": "api:8081", "/c": "api:8089" }],
  ["/API=api, /.well-known=api", { "/API": "api:8089", "/.well-known": "api:8089" }],
  ["/api/own=web", { "/api/own": "web:8089" }],
  [`${LONGEST}=api`, { [LONGEST]: "api:8089" }],
  [`${LONGEST}x=api`, {}, /^InvalidPath: .*up to 128 letters/],
  ["/a/../b=api", {}, /^InvalidPath: "\/a\/..\/b=api" .* needs a prefix such as/],
  ["/{env.HOME}=api, /=api", {}, /^InvalidPath: "\/\{env.HOME\}=api" .* needs a prefix/],
  ["/a//b=api, /a%2Fb=api, /a*/b=api", {}, /^InvalidPath: .* needs a prefix/],
  ["/api/=web", {}, /^InvalidPath: .*repeats a prefix/],
  ["/y=\n/z=api", { "/y": "nowhere", "/z": "api:8089" }, /^InvalidPath: "\/y=" .* does not end in =NAME/],
  ["/x=api:", { "/x": "nowhere" }, /^InvalidPath: .*does not end in =NAME/],
  ["/x=api:9999", { "/x": "nowhere" }, /^InvalidPort: .*does not list port 9999/],
  ["/x=api:admin", { "/x": "nowhere" }, /^InvalidPort: .*does not list port admin/],
  ["/x=nobody", { "/x": "nowhere" }, /^PathTargetNotFound: .*nobody, which does not exist/],
];

for (const [entries, expected, mistake = /^$/] of ENTRIES) {
  test(`the paths ${JSON.stringify(entries.replace(LONGEST, "/LONGEST"))}`, () => {
    const { ends, why, routes } = pathsUnder(`/api=api, ${entries}`);
    assert.deepEqual(ends, { "/api": "api:8089", ...expected });
    assert.match(why, mistake);
    assert.equal(routes.get("k8s-default-web").config.answer, "proxy");
  });
}

test("only the first 20 paths count", () => {
  const { ends, why } = pathsUnder(
    range(21)
      .map((index) => `/p${index}=api`)
      .join(),
  );
  assert.deepEqual(
    Object.keys(ends),
    range(20).map((index) => `/p${index}`),
  );
  assert.match(why, /^InvalidPath: "\/p20=api" .* past the limit of 20/);
});

const TEN_OTHERS = range(10).map((index) => `other-${index}`);

/** The target's annotations, and where a path to it leads. */
const TARGETS: Array<[object, string, RegExp?]> = [
  [{ "paths-from": "other, Web" }, "api:8089"],
  [{ "paths-from": "" }, "nowhere", /^PathNotAllowed: .*api, whose gitspace.caddy.paths-from does not name web/],
  [{ "paths-from": "webs, *" }, "nowhere", /^PathNotAllowed/],
  [{ "paths-from": "other", "path-from": "web" }, "nowhere", /does not name web\. There, "gitspace.caddy.path-from"/],
  [{ "paths-from": [...TEN_OTHERS, "web"].join() }, "nowhere", /^PathNotAllowed: .*among its first 10/],
  [{ enabled: "false" }, "nowhere", /^PathNotAllowed: .*api, which can have no route/],
  [{ "default.port": "none" }, "nowhere"],
];

for (const [api, end, mistake = /^$/] of TARGETS) {
  test(`a path to a Deployment with ${JSON.stringify(api)} leads ${end === "nowhere" ? end : "there"}`, () => {
    const { ends, why } = pathsUnder("/api=api", { api });
    assert.deepEqual(ends, { "/api": end });
    assert.match(why, mistake);
  });
}

test("a path never leads into another namespace", () => {
  const others = [deployment("far", { namespace: "other", annotations: { "paths-from": "web" } })];
  assert.deepEqual(pathsUnder("/a=far, /b=other/far", { others }).ends, { "/a": "nowhere", "/b": "nowhere" });
});

test("paths apply to the main host and custom hosts, and not to a port's host", () => {
  const { ends } = pathsUnder("/api=api", { web: { hosts: "shop.example.org", ports: "3000" } });
  assert.deepEqual(ends, { "/api": "api:8089", "shop.example.org/api": "api:8089" });
});

test("a Deployment that opts out has no paths", () => {
  assert.deepEqual(pathsUnder("/api=api", { web: { enabled: "false" } }).ends, {});
});

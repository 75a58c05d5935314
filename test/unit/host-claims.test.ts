import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, split } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { checkingOwners, oldestFirst, planOf } from "../support/planning.ts";

const SETTINGS = {
  HOST_LABEL: "host",
  LABEL_SELECTOR: "tier notin (system)",
  ALLOWED_DOMAINS: "default = Example.ORG., other=example.org, other=example.net",
};

const named = (key: string, options = {}) => deployment(split(key)[1], { namespace: split(key)[0], ...options });
const annotated = (key: string, annotations: object) => named(key, { annotations });

function claimsOf(objects: object[], settings = {}) {
  const { routes, refusalsOf } = planOf(oldestFirst(objects), { settings: { ...SETTINGS, ...settings } });
  const holders = [...routes.values()].map(({ host, workload }) => [host.replace(/\.example\.com$/, ""), workload]);
  const why = (key: string) => refusalsOf(key).map(({ reason, message }) => `${reason}: ${message}`)[0] ?? "";
  return { holders: Object.fromEntries(holders), why };
}

/** Objects, oldest first. Then who is served at each host, and who is told of a conflict. */
const CONFLICTS: Array<[string, object[], object, string?]> = [
  ["the older Deployment wins", [named("z/web"), named("a/web")], { web: "z/web" }, "a/web"],
  ["a stopped one keeps its host", [named("z/web", { replicas: 0 }), named("a/web")], {}, "a/web"],
  ["one that opts out keeps its host", [annotated("z/web", { enabled: "false" }), named("a/web")], {}, "a/web"],
  [
    "one outside LABEL_SELECTOR has no claim",
    [named("z/web", { labels: { tier: "system" } }), named("a/web")],
    { web: "a/web" },
  ],
  [
    "names that give the same host conflict",
    [named("my.web"), named("my-web")],
    { "my-web": "default/my.web" },
    "my-web",
  ],
  [
    "a label conflicts with a name",
    [named("web"), named("v2", { labels: { host: "Web" } })],
    { web: "default/web" },
    "v2",
  ],
  [
    "a main host beats an older Deployment's port",
    [annotated("ide", { ports: "3000" }), named("ide-3000")],
    { ide: "default/ide", "ide-3000": "default/ide-3000" },
    "ide",
  ],
  [
    "the loser of a custom host keeps its main host",
    [annotated("other/z", { hosts: "shop.example.org" }), annotated("a", { hosts: "shop.example.org" })],
    { z: "other/z", "shop.example.org": "other/z", a: "default/a" },
    "a",
  ],
  [
    "the login Deployment beats an older tenant",
    [named("login"), named("platform/login"), ...checkingOwners()],
    { login: "platform/login" },
    "login",
  ],
];

for (const [name, objects, expected, loser] of CONFLICTS) {
  test(name, () => {
    const { holders, why } = claimsOf(objects);
    assert.deepEqual(holders, expected);
    if (loser) assert.match(why(loser), /^HostConflict: \S+ belongs to \w+\/\S+\.$/);
  });
}

const TEMPLATES: Array<[string, object, string[]]> = [
  ["{name}.{domain}", {}, ["ide", "ide-3000"]],
  ["{name}.{namespace}.{domain}", {}, ["ide.default", "ide-3000.default"]],
  ["{name}--{namespace}.{domain}", {}, ["ide--default", "ide-3000--default"]],
  ["dev-{name}.{domain}", { host: "My_Space.1" }, ["dev-my-space-1", "dev-my-space-1-3000"]],
  ["{name}.{domain}", { host: "" }, ["ide", "ide-3000"]],
  ["pr-*={name}-pr.{domain}, def*={name}-def.{domain}, default={name}.{domain}", {}, ["ide-def", "ide-3000-def"]],
  ["pr-*={name}-pr.{domain}, {name}.dev.{domain}", {}, ["ide.dev", "ide-3000.dev"]],
  ["efault={name}-no.{domain}", {}, ["ide", "ide-3000"]],
];

for (const [HOST_TEMPLATE, labels, expected] of TEMPLATES) {
  test(`${HOST_TEMPLATE} with the labels ${JSON.stringify(labels)}`, () => {
    const ide = named("ide", { labels, annotations: { ports: "3000" } });
    assert.deepEqual(Object.keys(claimsOf([ide], { HOST_TEMPLATE }).holders), expected);
  });
}

test("the login Deployment may name its host under BASE_DOMAIN, whatever the template", () => {
  const login = annotated("platform/login", { hosts: "login.example.com" });
  assert.deepEqual(claimsOf([login, ...checkingOwners()], { HOST_TEMPLATE: "{name}.{namespace}.{domain}" }).holders, {
    login: "platform/login",
  });
});

test("a home page that cannot be served is closed, and no tenant gets its host", () => {
  const objects = [deployment("workspaces"), ...checkingOwners({ home: "workspaces.example.com" })];
  const { routeAt, conditionOf } = planOf(objects, { settings: { SLEEP: "false", CADDY_ADMIN_TOKEN: "" } });
  assert.equal(routeAt("workspaces").config.answer, "blocked");
  assert.match(conditionOf("owners", "HomeUnavailable").message, /needs FUNCTION_URL and CADDY_ADMIN_TOKEN/);
});

const ports = (count: number) => range(count).map((index) => 3000 + index);

/** The annotations of `web`, the hosts that it gets beside its main one, and its first mistake. */
const FURTHER: Array<[object, string[], RegExp?]> = [
  [{ hosts: "example.org, a.b.example.org" }, ["example.org", "a.b.example.org"]],
  [{ hosts: "https://Shop.Example.org/ , shop.example.org." }, ["shop.example.org"]],
  [{ hosts: "bücher.example.org" }, ["xn--bcher-kva.example.org"]],
  [{ hosts: "web.example.com" }, []],
  [{ hosts: "free.example.com" }, [], /^HostNotAllowed: .*under BASE_DOMAIN/],
  [{ hosts: "notexample.org" }, [], /^HostNotAllowed/],
  [{ hosts: "a.example.net, a.example.org" }, ["a.example.org"], /^HostNotAllowed: .*of namespace default/],
  [{ hosts: "*.example.org" }, [], /^InvalidHost/],
  [{ ports: "3000, 3000, 65536" }, ["web-3000"], /^InvalidPort: "65536"/],
  [{ ports: "undeclared" }, ["web-undeclared"], /^InvalidPort: No port "undeclared"/],
  [{ ports: ports(19).join() }, ports(19).map((port) => `web-${port}`)],
  [{ ports: ports(20).join() }, [], /^TooManyHosts: .*21 hosts/],
  [{ ports: ports(19).join(), hosts: "example.org" }, [], /^TooManyHosts/],
  [{ hosts: "名".repeat(85_000) }, [], /^InvalidHost: .*longer than 8192/],
];

for (const [annotations, expected, mistake = /^$/] of FURTHER) {
  test(`the further hosts of ${JSON.stringify(annotations).replace(/(?<=^.{40}).+(?=.{25}$)/, "…")}`, () => {
    const { holders, why } = claimsOf([annotated("web", annotations)]);
    assert.deepEqual(Object.keys(holders), ["web", ...expected]);
    assert.match(why("web"), mistake);
  });
}

test("a label of over 63 characters is shortened with a hash, which is in people's URLs and so never changes", () => {
  const name = "w".repeat(55);
  const objects = ["pr-1234", "pr-12345", "pr-12346"].map((namespace) => named(`${namespace}/${name}`));
  const { holders } = claimsOf(objects, { HOST_TEMPLATE: "{name}-{namespace}.{domain}" });
  assert.deepEqual(Object.keys(holders), [`${name}-pr-1234`, `${name.slice(1)}-94c38098`, `${name.slice(1)}-0a43e6f4`]);
});

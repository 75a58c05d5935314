import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { selects } from "../../functions/model/selector.ts";
import { localLayers, parseSettings } from "../../functions/settings/load.ts";
import { temporaryFolder } from "../sandbox/processes.ts";

const settingsOf = (given: object) => parseSettings([{ BASE_DOMAIN: "example.com", NAMESPACES: "default", ...given }]);

test("settings work as people type them", () => {
  const cases = [
    ["BASE_DOMAIN", "baseDomain", [" Example.COM.\n", "https://example.com/", "*.example.com"], "example.com"],
    ["NAMESPACES", "namespaces", ["b, A,", "a\nb\na", "a;b"], ["a", "b"]],
    [
      "HOST_TEMPLATE",
      "hostTemplate",
      ["PR-* = { Name }.{NAMESPACE}.{domain}.", "pr-*={name}.{namespace}.{domain};\n*={name}.{domain},"],
      [
        { namespaces: /^pr-.*$/, template: "{name}.{namespace}.{domain}" },
        { namespaces: /^.*$/, template: "{name}.{domain}" },
      ],
    ],
    ["CADDY_ADMIN_URL", "caddyAdminUrl", ["HTTP://A:2019/, b:2019"], ["http://a:2019", "http://b:2019"]],
    ["STREAM_CLOSE_DELAY", "streamCloseDelay", ["1H 30m"], "1h30m"],
    ["ALLOW_LOOPBACK_UPSTREAMS", "allowLoopbackUpstreams", ["TRUE", "yes", "1"], true],
    ["LISTEN_ADDRESS", "listenAddress", ["[::]:8080", ":8080"], { host: undefined, port: 8080 }],
    ["LISTEN_ADDRESS", "listenAddress", ["::1", "[::1]"], { host: "::1", port: undefined }],
    ["DEFAULT_PORT", "defaultPort", ["", " 8089 "], 8089],
  ] as const;
  for (const [variable, key, texts, expected] of cases) {
    for (const text of texts) assert.deepEqual(settingsOf({ [variable]: text })[key], expected, text);
  }
});

test("a wrong setting is named, and a secret is never quoted", () => {
  const cases = {
    BASE_DOMAIN: "{env.HOME}",
    NAMESPACES: "a,*",
    HOST_TEMPLATE: "{name}.{env.HOME}",
    HOST_LABEL: "a b",
    LABEL_SELECTOR: "a in b",
    ALLOWED_DOMAINS: "default=apps.example.com",
    CADDY_ADMIN_URL: "http://admin:hunter2@caddy",
    CADDY_ADMIN_TOKEN: "hunter2 hunter2",
    CADDY_NAMESPACE: "default",
    CADDY_SERVER_NAME: "a/b",
    STREAM_CLOSE_DELAY: "24",
    LOG_LEVEL: "loud",
    NAMESPACE_SELECTOR: "team=a",
    FUNCTION_URL: "http://admin:hunter2@function/path",
  };
  for (const [variable, text] of Object.entries(cases)) {
    assert.throws(
      () => settingsOf({ [variable]: text }),
      ({ message }) => message.startsWith(`${variable}: `) && !message.includes("hunter2"),
    );
  }
  assert.throws(() => settingsOf({ CADDY_POD_SELECTOR: "app=caddy" }), /CADDY_NAMESPACE: is required/);
});

test("a flag beats a variable, which beats a file", (t) => {
  const folder = temporaryFolder();
  for (const [name, text] of Object.entries({ BASE_DOMAIN: "file.com", NAMESPACES: "file", DEFAULT_PORT: "1\n" }))
    writeFileSync(join(folder, name), text);
  const { env } = process;
  process.env = {
    SETTINGS_DIR: `${folder}/missing, ${folder}/`,
    BASE_DOMAIN: "env.com",
    NAMESPACES: "env",
    CADDY_ADMIN_PORT: "tcp://127.0.0.1:2019",
  };
  t.after(() => Object.assign(process, { env }));
  const { baseDomain, namespaces, defaultPort } = parseSettings(localLayers({ BASE_DOMAIN: "flag.com" }));
  assert.deepEqual([baseDomain, namespaces, defaultPort], ["flag.com", ["env"], 1]);
});

test("LABEL_SELECTOR selects as Kubernetes does", () => {
  const labels = { "gitspace.app.io/managed-by": "caddy", gitspace: "", tier: "web" };
  const cases = {
    "gitspace.app.io/managed-by=caddy,gitspace": true,
    "tier in (web, api), !canary": true,
    "zone != a, zone notin (b), gitspace=": true,
    "tier == api": false,
    "tier notin (web)": false,
    constructor: false,
  };
  for (const [text, expected] of Object.entries(cases))
    assert.equal(selects(settingsOf({ LABEL_SELECTOR: text }).labelSelector, labels), expected, text);
});

test("a top-level domain and a token with a line break are refused, with the cause", () => {
  assert.throws(
    () => settingsOf({ ALLOWED_DOMAINS: "b=com" }),
    /ALLOWED_DOMAINS: "b=com" would give a whole top-level domain/,
  );
  assert.throws(
    () => settingsOf({ CADDY_ADMIN_TOKEN: "one\ntwo\n" }),
    /CADDY_ADMIN_TOKEN: .* without spaces or line breaks/,
  );
});

test("a template that could never apply is refused", () => {
  const settings = {
    BASE_DOMAIN: "example.com",
    NAMESPACES: "*",
    HOST_TEMPLATE: "{name}.{domain}, pr-*={name}-pr.{domain}",
  };
  assert.throws(() => parseSettings([settings]), /HOST_TEMPLATE: "pr-\*=.* would never apply/);
});

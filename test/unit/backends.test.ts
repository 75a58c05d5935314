import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment, service } from "../sandbox/objects.ts";
import { planOf } from "../support/planning.ts";

function mistakeOf(annotations: object, ...others: object[]) {
  const { routes, refusalsOf } = planOf([deployment("web", { annotations }), ...others]);
  const [first] = refusalsOf("web");
  return { route: routes.get("k8s-default-web"), why: first ? `${first.reason}: ${first.message}` : "" };
}

for (const [name, spec, mistake] of [
  ["missing", undefined, /^ServiceNotFound/],
  ["headless", { clusterIP: "None" }, /^ServiceRefused: .*is headless/],
  ["external", { type: "ExternalName", externalName: "example.org" }, /^ServiceRefused: .*ExternalName/],
  ["selectorless", { selector: undefined }, /^ServiceRefused: .*has no selector/],
  ["foreign", { selector: { app: "ide" } }, /^ServiceRefused: .*does not select/],
] as const) {
  test(`service mode refuses a Service that is ${name}`, () => {
    const services = spec ? [service("front", { selector: { app: "web" }, ...spec })] : [];
    const { route, why } = mistakeOf({ mode: "service", service: "front" }, ...services);
    assert.equal(route, undefined);
    assert.match(why, mistake);
  });
}

for (const [protocol, expected, mistake] of [
  ["HTTP", "http", /^$/],
  ["8089 = H2C", "h2c", /^$/],
  ["grpc", undefined, /^InvalidAnnotation/],
  ["web=h2c", undefined, /^InvalidPort/],
] as const) {
  test(`the protocol ${protocol} gives ${expected ?? "no route"}`, () => {
    const { route, why } = mistakeOf({ protocol });
    assert.equal(route && (route.config.protocol ?? "http"), expected);
    assert.match(why, mistake);
  });
}

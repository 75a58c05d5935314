import { test } from "node:test";
import { deployment, namespace, policy } from "../sandbox/objects.ts";
import { basic, SECRET_HASH } from "../support/expect.ts";
import { as, SIGN_IN } from "../support/login.ts";
import { loginIn, useRouter } from "../support/router.ts";

const OWNERS = { auth: { forward: { ...SIGN_IN, ownership: {} } } };
const PASSWORD = { auth: { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } } };
const having = (matchLabels: object) => ({ matchLabels });

const { apply, patch, attach, answers, serves } = useRouter([
  ...["platform", "default", "team"].map((name) => namespace(name)),
  ...loginIn("platform"),
  policy("ides", { selector: having({ tier: "ide" }), ...OWNERS }, "platform"),
  deployment("ide", { labels: { tier: "ide" }, annotations: { owner: "dev" } }),
  deployment("docs", { namespace: "team" }),
]);
const label = (key: string, labels: object) => patch("Deployment", key, { metadata: { labels } });

test("a selector guards what has its labels, and one with an owner that loses its label closes", async () => {
  await serves("ide", "ide", as("dev"));
  await answers("ide", 403, as("eve"));
  await serves("docs", "team/docs");
  await label("ide", { tier: null });
  await answers("ide", 503, as("dev"));
  await label("ide", { tier: "ide" });
});

test("a selector does not name a workload, so it does not lift the check of its owner", async () => {
  await attach("open", { selector: having({ open: "yes" }), auth: { none: {} } });
  await apply(deployment("mine", { labels: { open: "yes" }, annotations: { owner: "dev" } }));
  await answers("mine", 503);
});

test("a namespace's labels choose its policy, and no label of a tenant's gets past that", async () => {
  await attach("locked", { namespaceSelector: having({ locked: "yes" }), ...PASSWORD }, "platform");
  await serves("docs", "team/docs");
  await apply(namespace("team", { locked: "yes" }));
  await answers("docs", 401);
  await attach("open", { selector: having({ open: "yes" }), auth: { none: {} } }, "team");
  await label("team/docs", { open: "yes" });
  await answers("docs", 401);
  await serves("docs", "team/docs", { headers: basic("dev") });
});

test("a namespace whose labels are not known gets nothing new", async () => {
  await apply(deployment("early", { namespace: "unknown" }));
  await answers("early", 404);
  await apply(namespace("unknown"));
  await serves("early", "unknown/early");
});

test("outside POLICY_NAMESPACE, a namespaceSelector closes its own namespace's hosts", async () => {
  await apply(policy("reaching", { namespaceSelector: having({ a: "b" }), ...PASSWORD }, "unknown"));
  await answers("early", 503);
});

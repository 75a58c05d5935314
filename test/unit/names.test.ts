import assert from "node:assert/strict";
import { test } from "node:test";
import { readingsOf } from "../../functions/plan/policy/identity.ts";
import { deployment } from "../sandbox/objects.ts";
import { checkingOwners, planOf } from "../support/planning.ts";

function accessUnder(annotations: Record<string, string>) {
  const ide = deployment("ide", { annotations: { owner: "dev", ports: "3000", ...annotations } });
  const { routeAt, refusalsOf } = planOf([ide, ...checkingOwners()]);
  const guestsAt = (host: string) => {
    const { users, groups, audience } = routeAt(host).access;
    return [...users, ...groups.map((name) => `group:${name}`), ...(audience === "named" ? [] : [audience])];
  };
  return { owner: routeAt("ide").access?.owner, guestsAt, why: refusalsOf("ide")[0]?.message ?? "" };
}

const OWNERS: Array<[string, string | undefined, RegExp?]> = [
  ["dev@example.com", "dev@example.com"],
  [" User : Dev@Example.com ", "dev@example.com"],
  ['"dev@example.com"', "dev@example.com"],
  ["108234", "108234"],
  ["group:Domain Users", "group:domain users"],
  ['group:"cn=web,ou=teams"', "group:cn=web,ou=teams"],
  ['user:"say ""hi"""', 'say "hi"'],
  ["group:cn=web,ou=teams", "group:cn=web,ou=teams", /write group:"cn=web,ou=teams"/],
  ["a@example.com, b@example.com", "a@example.com, b@example.com", /single name.*belong in gitspace.caddy.share/],
  ["groups:team-a", "groups:team-a", /write user:"groups:team-a"/],
  ["user:group:team-a", undefined, /cannot name/],
  ['""', undefined, /cannot name/],
];

for (const [text, expected, why = /^$/] of OWNERS) {
  test(`the owner ${text}`, () => {
    const access = accessUnder({ owner: text });
    assert.equal(access.owner, expected);
    assert.match(access.why, why);
  });
}

/** Who gets into the main port and port 3000, or why nobody does. */
const SHARES: Array<[string, [string[], string[]] | RegExp]> = [
  ["qa, 3000=group:a,\n3000 = signed-in,", [["qa"], ["group:a", "signed-in"]]],
  ['group:"cn=a,ou=b", 3000=user:"Doe, J.", 3000="x;y"', [["group:cn=a,ou=b"], ["doe, j.", "x;y"]]],
  ['"signed-in", user:public, user:o"brien, user:1234', [["1234", 'o"brien', "public", "signed-in"], []]],
  ["3000=qa@example.com,guest@example.com", /write 3000=guest@example.com. For the main port, put it before/],
  ["3000=group:team-a\nsigned-in", /write 3000=signed-in/],
  ["group:cn=web,ou=teams,dc=example,dc=org", /port "ou" has no host.*quote that name/],
  ["qa, 5000=guest", /port "5000" has no host/],
  ["qa, group:a;group:b", /Put a comma between entries/],
  ["group:a group:b", /Put a comma between entries/],
  ["user:a@example.com b@example.com", /Put a comma between entries/],
  ['"3000=qa, 3000=guest"', /is not \[PORT=\]/],
  ['group:"cn=a, qa', /is not \[PORT=\]/],
  ['group:"a" qa', /is not \[PORT=\]/],
  ["3000=group:a 8000=signed-in", /Put a comma between entries/],
  ["group:team-a qa@example.com", /Put a comma between entries/],
  ["[a@x.org, b@x.org]", /Put a comma between entries/],
  ["'qa@example.com'", /is not \[PORT=\]/],
  ["qa, 3000", /write user:"3000"/],
];

for (const [share, expected] of SHARES) {
  test(`the share ${JSON.stringify(share)}`, () => {
    const { guestsAt, why } = accessUnder({ share });
    assert.deepEqual([guestsAt("ide"), guestsAt("ide-3000")], expected instanceof RegExp ? [[], []] : expected);
    assert.match(why, expected instanceof RegExp ? expected : /^$/);
  });
}

/** Whom an entry of `deny` must shut out, and whom it must not. */
const DENIED: Array<[string, string[], string[]]> = [
  ["group:Domain Users", ["group:domain users"], ["group:users", "user:users"]],
  ['group:"a,b"', ["group:a,b"], ["group:a", "group:b"]],
  ["a@x.org, b@x.org", ["user:a@x.org", "user:b@x.org"], ["group:b@x.org"]],
  ["a@x.org b@x.org;c@x.org", ["user:a@x.org", "user:b@x.org", "user:c@x.org"], []],
  ["group:a,b", ["group:a,b", "group:a", "group:b", "user:b"], []],
  ["group:a b, group:c d", ["group:a b", "group:c d"], []],
  ["group:a group:b", ["group:a", "group:b"], []],
  ["group:cn=a,dc=org", ["group:cn=a,dc=org", "group:cn=a"], ["group:dc=org"]],
  ["groups:suspended", ["group:suspended", "user:groups:suspended"], []],
  ["group suspended", ["group:suspended"], []],
  ['"group:suspended"', ["group:suspended"], []],
  ["email:leaver@x.org", ["user:leaver@x.org"], []],
  ["role:suspended", ["group:suspended"], []],
  ["3000=guest@x.org", ["user:guest@x.org"], []],
  ["3000=group:team-a", ["group:team-a"], []],
  ["Jane Doe <jane@x.org>", ["user:jane@x.org"], []],
  ["'o'brien@x.org'", ["user:o'brien@x.org"], []],
  ["group:'suspended'", ["group:suspended"], []],
  ["group:a|b", ["group:a|b", "group:a", "group:b"], []],
  ["auth0|123", ["user:auth0|123"], ["user:123"]],
  ["user:group:x", ["group:x"], []],
  ["group:", [], ["group:", "user:"]],
];

for (const [entry, denied, spared] of DENIED) {
  test(`deny: ${entry}`, () => {
    const readings = readingsOf(entry).map(({ kind, name }) => `${kind}:${name}`);
    assert.deepEqual(
      [...denied, ...spared].filter((one) => readings.includes(one)),
      denied,
    );
  });
}

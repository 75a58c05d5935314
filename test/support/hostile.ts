import { range } from "../sandbox/waiting.ts";
import type { Random } from "../simulation/random.ts";

const PIECES = [
  ...[
    "{env.HOME}",
    "{file./etc/hostname}",
    "{",
    "}",
    "\\",
    "*",
    "*.",
    "$&",
    '"',
    "'",
    "%7B",
    "@id",
    "__proto__",
    "constructor",
  ],
  ...["..", ".", "-", "_", "/", ":", ",", " ", "\t", "\n", "\u0000", "xn--", "xn--a", "ü", "K", "。", "😀", "https://"],
  ...["a", "web", "3000", "0", "65536", "-1", "1e3", "true", "service", "example.org", "x".repeat(64)],
];

/** Text that a careless or hostile tenant might type. */
export const hostileText = (random: Random) =>
  range(1 + random.below(4))
    .map(() => random.pick(PIECES))
    .join("");

export function hostileValue(random: Random, depth = 2): unknown {
  const scalars = [null, true, -1, 1e99, hostileText(random)];
  if (depth === 0 || random.chance(0.6)) return random.pick(scalars);
  const inner = hostileValue(random, depth - 1);
  return random.pick([[inner], { [random.pick(["name", "kind", "toString", hostileText(random)])]: inner }]);
}

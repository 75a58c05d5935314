import { parseArgs } from "node:util";

const usage = (sections: string[]) => `Usage: npm run bench -- [flags]

  --only A,B     Run only these sections: ${sections.join(", ")}
  --sizes N,M    The numbers of Deployments, each at least 10 (default: 100,1000,10000).
                 A section that needs one size takes 1000 if it is listed, else the largest.
  --rounds N     Samples for each median (default: 9, and 3 above 1000 Deployments)
  --bursts N     How often to repeat the bursts (default: 1)
  --chart FILE   Write the latency section's chart, as SVG
  --tiny         Only show that it runs: 10 Deployments, 5 namespaces, 1 round
  --help         Show this`;

const FLAGS = {
  only: { type: "string" },
  sizes: { type: "string" },
  rounds: { type: "string" },
  bursts: { type: "string", default: "1" },
  chart: { type: "string" },
  tiny: { type: "boolean", default: false },
  help: { type: "boolean" },
} as const;

export type Options = ReturnType<typeof parse>;

/** Exits after `--help`, or with code 2 after a mistake. */
export function readOptions(sections: string[]) {
  try {
    return parse(sections);
  } catch (error) {
    console.error(`${error.message}\n\n${usage(sections)}`);
    process.exit(2);
  }
}

function parse(sections: string[]) {
  const { values: flags } = parseArgs({ options: FLAGS });
  if (flags.help) {
    console.log(usage(sections));
    process.exit();
  }
  const only = flags.only?.split(",") ?? sections;
  const unknown = only.find((name) => !sections.includes(name));
  if (unknown !== undefined) throw new Error(`There is no section "${unknown}".`);

  const listed = (flags.sizes ?? (flags.tiny ? "10" : "100,1000,10000")).split(",");
  const sizes = [...new Set(listed.map((text) => count("--sizes", text, 10)))].sort((a, b) => a - b);
  const rounds = flags.rounds === undefined ? undefined : count("--rounds", flags.rounds, 1);
  const usualRounds = (size: number) => (size > 1_000 ? 3 : 9);
  return {
    only,
    sizes,
    mainSize: sizes.includes(1_000) ? 1_000 : sizes.at(-1),
    roundsAt: (size: number) => rounds ?? (flags.tiny ? 1 : usualRounds(size)),
    bursts: count("--bursts", flags.bursts, 1),
    chart: flags.chart,
    tiny: flags.tiny,
  };
}

function count(flag: string, text: string, least: number) {
  if (!/^\d+$/.test(text) || Number(text) < least)
    throw new Error(`${flag} takes whole numbers from ${least}, not "${text}".`);
  return Number(text);
}

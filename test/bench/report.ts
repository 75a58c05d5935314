import { median, quantile } from "./measure.ts";

export const heading = (text: string) => console.log(`\n${text}`);
export const row = (what: string, result: string) => console.log(`  ${what.padEnd(50)}${result}`);

export const ms = (value: number) => `${Math.round(value)} ms`;
export const seconds = (value: number) => `${(value / 1000).toFixed(1)} s`;
export const mb = (value: number) => `${Math.round(value)} MB`;
export const fineMb = (value: number) => `${value.toFixed(2)} MB`;
export const percent = (share: number) => `${Math.round(100 * share)}%`;
export const spread = (values: number[]) => `${ms(median(values))} (p90 ${ms(quantile(values, 0.9))})`;

/** How many times as long our median is as theirs, so that less than 1 is faster. */
export const timesAsLong = (ours: number[], theirs: number[]) => `${(median(ours) / median(theirs)).toFixed(2)}x`;

/** How many times as fast we are, so that more than 1 is faster. */
export const timesAsFast = (ours: number[], theirs: number[]) => timesAsLong(theirs, ours);

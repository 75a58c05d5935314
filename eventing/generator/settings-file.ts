import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { parse } from "yaml";
import { messageOf } from "../../functions/runtime/errors.ts";
import { SHARED } from "../../functions/settings/definitions.ts";
import { withFilesRead } from "../../functions/settings/load.ts";
import { type Layer, type Schema, SettingsError, variableOf } from "../../functions/settings/schema.ts";
import { INSTALL } from "./options.ts";

const bare = (name: string): string => name.replace(/[-_\s]/g, "").toLowerCase();
const SCHEMA: Schema = { ...SHARED, ...INSTALL };
const KEYS = new Map(Object.keys(SCHEMA).map((key) => [bare(key), key]));

/** Reads a YAML map. `BASE_DOMAIN`, `base-domain` and `baseDomain` are one name, and a list may replace commas. */
export function readSettingsFile(path: string): Layer {
  const layer: Record<string, string> = {};
  const mistakes: string[] = [];
  for (const [name, value] of Object.entries(readMap(path))) {
    const key = KEYS.get(bare(name)) ?? "";
    const variable = variableOf(key);
    const parts = [value ?? ""].flat();
    if (!variable) mistakes.push(`${path}: ${name} is not a setting that belongs in manifests`);
    else if (variable in layer) mistakes.push(`${path}: ${variable} is set twice`);
    else if (parts.some((part) => typeof part !== "string"))
      mistakes.push(`${path}: ${name} must be text or a list; quote a value that starts with {`);
    else layer[variable] = parts.join(SCHEMA[key]?.repeatable ? "\n" : ",");
  }
  if (mistakes.length > 0) throw new SettingsError(mistakes);
  return withFilesRead(layer, dirname(path));
}

function readMap(path: string): object {
  let parsed: unknown;
  try {
    const bytes = readFileSync(path);
    // PowerShell writes UTF-16.
    const encoding = { 255: "utf-16le", 254: "utf-16be" }[bytes[0] ?? 0] ?? "utf-8";
    parsed = parse(new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, "\n").replaceAll("\u00a0", " "), {
      schema: "failsafe",
    });
  } catch (error) {
    const isTwice = Object(error).code === "DUPLICATE_KEY";
    const advice = isTwice ? "that setting is there twice, so remove one" : "quote a value that starts with * or {";
    throw new SettingsError([`${path}: ${messageOf(error).split("\n")[0]} (${advice})`]);
  }
  if (typeof parsed === "object" && parsed !== null && !Array.isArray(parsed)) return parsed;
  throw new SettingsError([`${path}: expected YAML lines such as "BASE_DOMAIN: example.com"`]);
}

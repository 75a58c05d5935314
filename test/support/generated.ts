import { readFileSync } from "node:fs";
import { join } from "node:path";
import { manifests, toYaml } from "../../eventing/generator/manifests.ts";
import { INSTALL, parseInstallation } from "../../eventing/generator/options.ts";
import { readSettingsFile } from "../../eventing/generator/settings-file.ts";
import { REASONS } from "../../functions/model/reasons.ts";
import { SPEC } from "../../functions/plan/policy/fields.ts";
import { SETTINGS } from "../../functions/settings/definitions.ts";
import { type Schema, variableOf } from "../../functions/settings/schema.ts";
import { ROOT } from "../sandbox/programs.ts";

/** With its columns padded, as the formatter wants it. */
function table(head: string[], rows: string[][]) {
  const widths = head.map((_, column) => Math.max(...[head, ...rows].map((cells) => cells[column].length)));
  return [head, widths.map((width) => "-".repeat(width)), ...rows]
    .map((cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`)
    .join("\n");
}

const settingsTable = (schema: Schema) =>
  table(
    ["Setting", "Default", "Meaning"],
    Object.entries(schema).map(([key, { required, fallback, about }]) => [
      `\`${variableOf(key)}\``,
      required ? "required" : fallback ? `\`${fallback}\`` : "",
      about.replace(/\{\w+\}|\*/g, "`$&`"),
    ]),
  );

const policyTable = (heading: string, ...path: string[]) => {
  const { properties, required = [] } = path.reduce((crd, name) => crd.properties[name], SPEC.crd);
  return table(
    [heading, "Default", "Meaning"],
    Object.entries(properties).map(([name, field]) => [
      `\`${name}\``,
      (required as string[]).includes(name) ? "required" : "default" in field ? `\`${field.default}\`` : "",
      field.description,
    ]),
  );
};

const TABLES = {
  policy: policyTable("Field"),
  forward: policyTable("Under `auth.forward`", "auth", "forward"),
  ownership: policyTable("Under `ownership`", "auth", "forward", "ownership"),
  sleep: policyTable("Under `sleep`", "sleep"),
  settings: settingsTable(SETTINGS),
  install: settingsTable(INSTALL),
  reasons: table(
    ["Reason", "Event", "What to do"],
    Object.entries(REASONS).map(([reason, { mistake, fix }]) => [`\`${reason}\``, mistake ? "yes" : "", fix]),
  ),
};

const PAGES = ["configuration", "route-policy", "sign-in", "sleep", "troubleshooting"].map((name) => `docs/${name}.md`);

const withTables = (path: string) =>
  readFileSync(join(ROOT, path), "utf8").replace(
    /(<!-- generated: (\w+) -->\n).*?(<!-- end -->)/gs,
    (_, open, name, close) => `${open}${TABLES[name]}\n${close}`,
  );

/** The committed files that follow from the source, by path, as they should be. */
export function generatedFiles() {
  const installation = parseInstallation([readSettingsFile(join(ROOT, "eventing/settings.yaml"))]);
  return {
    "eventing/manifests/caddy-router.yaml": `# Rendered from ../settings.yaml by npm run generate.\n${toYaml(manifests(installation))}`,
    ...Object.fromEntries(PAGES.map((page) => [page, withTables(page)])),
  };
}

/** Defines the CLI's commands and flags. */

import { Command, CommanderError, Option, type OptionValues } from "commander";
import { manifests, toYaml } from "../../eventing/generator/manifests.ts";
import { INSTALL, type Installation, parseInstallation } from "../../eventing/generator/options.ts";
import { readSettingsFile } from "../../eventing/generator/settings-file.ts";
import packageJson from "../../package.json" with { type: "json" };
import { messageOf } from "../runtime/errors.ts";
import { VERSION } from "../runtime/version.ts";
import { LOCAL, SETTINGS, SHARED } from "../settings/definitions.ts";
import { localLayers, withFilesRead } from "../settings/load.ts";
import { flagOf, type Layer, type Schema, SettingsError, variableOf } from "../settings/schema.ts";
import { boolean } from "../settings/values.ts";
import { cleanup } from "./cleanup.ts";
import { type Context, connect, connectAsTenant, connectOnly } from "./context.ts";
import { doctor } from "./doctor.ts";
import { type Printout, print } from "./output.ts";
import { prune } from "./prune.ts";
import { status } from "./status/status.ts";
import { tenantStatus } from "./status/tenant.ts";
import { dryRun, sync } from "./sync.ts";

/** Exits 0 on success, 1 when something failed or is wrong in the cluster, and 2 on a wrong command or setting. */
export async function run(args: string[], serve: Serve): Promise<void> {
  // A reader such as `head` may close the pipe early.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? undefined : 1));
  try {
    await createProgram(serve).parseAsync(args, { from: "user" });
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : 2;
      return;
    }
    const mistakes = error instanceof SettingsError ? error.mistakes : undefined;
    for (const message of mistakes ?? [messageOf(error)]) process.stderr.write(`error: ${message}\n`);
    process.exitCode = mistakes ? 2 : 1;
  }
}

type Serve = (flags: Layer) => Promise<void>;

function createProgram(serve: Serve): Command {
  const program = new Command("caddy-router").description(packageJson.description).version(VERSION).exitOverride();

  withSettings(program.command("serve").description("Run the function"), SETTINGS).action((options) =>
    serve(flagsIn(options)),
  );

  withInstallation(program.command("manifests").description("Print what to install, for kubectl apply -f -")).action(
    (options) => void process.stdout.write(toYaml(manifests(installationIn(options)))),
  );
  const pruneCommand = program
    .command("prune")
    .description("Delete what earlier manifests installed and these settings no longer do")
    .option("--all", "Delete all that manifests installed, but for the CRD and the function itself")
    .option("--dry-run", "Only list it");
  withInstallation(withCluster(pruneCommand)).action(async (options) => {
    const fromFile: Layer = options.settingsFile ? readSettingsFile(options.settingsFile) : {};
    const { kube, home } = await connectOnly(
      { ROUTER_NAMESPACE: fromFile.ROUTER_NAMESPACE, ...flagsIn(options) },
      options.context,
    );
    const kept = options.all ? undefined : installationIn(options);
    print(await prune(kube, home, kept && manifests(kept), Boolean(options.dryRun)), options.output);
  });

  const syncCommand = program
    .command("sync")
    .description("Reconcile everything once")
    .option("--dry-run", "Only show the diff")
    .addOption(
      new Option("--reload", "Have Caddy reload even if nothing differs, to read a renewed certificate").conflicts(
        "dryRun",
      ),
    );
  inCluster(syncCommand, (context) =>
    syncCommand.opts().dryRun ? dryRun(context) : sync(context, Boolean(syncCommand.opts().reload)),
  );
  const statusCommand = program
    .command("status [name-or-host]")
    .description("List the routes, or explain one workload's, or that of HOST/PATH");
  withClusterSettings(statusCommand).action(async (wanted, options) => {
    const tenant = await connectAsTenant(flagsIn(options), options.context);
    const printout = tenant
      ? tenantStatus(tenant.kube, tenant.home, tenant.namespace, wanted)
      : status(await connect(flagsIn(options), options.context), wanted);
    print(await printout, options.output);
  });
  const cleanupCommand = program
    .command("cleanup")
    .description("Remove our route and our annotations, and wake what sleeps")
    .option("--keep-route", "Leave Caddy alone, as after dropping a namespace");
  inCluster(cleanupCommand, (context) => cleanup(context, Boolean(cleanupCommand.opts().keepRoute)));
  inCluster(program.command("doctor").description("Check the installation"), doctor);
  return program;
}

const withInstallation = (command: Command): Command =>
  withSettings(command.option("-f, --settings-file <file>", "A YAML map of the settings below, which flags override"), {
    ...SHARED,
    ...INSTALL,
  });

function installationIn(options: OptionValues): Installation {
  // Names such as IMAGE, TLS and ACME_EMAIL are too common to take from the environment.
  const shared = Object.keys(SHARED)
    .map(variableOf)
    .filter((variable) => variable !== "ACME_EMAIL");
  const ambient = localLayers({}).map((layer) =>
    Object.fromEntries(shared.map((variable) => [variable, layer[variable]])),
  );
  return parseInstallation([
    withFilesRead(flagsIn(options)),
    ...(options.settingsFile ? [readSettingsFile(options.settingsFile)] : ambient),
  ]);
}

const withCluster = (command: Command): Command =>
  command
    .addOption(new Option("-o, --output <format>", "The output format").choices(["table", "json"]).default("table"))
    .option("--context <name>", "The kubeconfig context to use");

function withClusterSettings(command: Command): Command {
  const { port: _, listenAddress: __, trustDirectCalls: ___, ...local } = LOCAL;
  return withSettings(withCluster(command), { ...SHARED, ...local });
}

function inCluster(command: Command, act: (context: Context) => Promise<Printout>): void {
  withClusterSettings(command).action(async () => {
    const options = command.opts();
    print(await act(await connect(flagsIn(options), options.context)), options.output);
  });
}

function withSettings(command: Command, schema: Schema): Command {
  command.optionsGroup("Settings:");
  for (const [key, { about, fallback, parse, repeatable }] of Object.entries(schema)) {
    const flag = `${key === "routerNamespace" ? "-n, " : ""}${flagOf(key)} ${parse === boolean ? "[true|false]" : "<value>"}`;
    const option = new Option(flag, fallback ? `${about} (default: ${fallback})` : about);
    command.addOption(repeatable ? option.argParser((line, lines = "") => `${lines}\n${line}`) : option);
    if (parse === boolean) command.addOption(new Option(flagOf(key).replace("--", "--no-")).hideHelp());
  }
  return command;
}

const flagsIn = (options: OptionValues): Layer =>
  Object.fromEntries(Object.entries(options).map(([key, value]) => [variableOf(key), String(value)]));

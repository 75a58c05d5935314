import { existsSync, readFileSync } from "node:fs";
import { delimiter, dirname, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { parse } from "yaml";
import { messageOf } from "../runtime/errors.ts";

export interface LoadedConfig {
  config: KubeConfig;
  /** The user's `as-groups` and `as-uid`, which KubeConfig does not read. */
  impersonation: Record<string, string | string[]>;
}

/** As in kubectl, the first file to define a name wins, and a missing or empty file is passed over. */
export function loadFiles(paths: string, context: string | undefined): LoadedConfig {
  const existing = paths.split(delimiter).filter((path) => existsSync(path));
  if (existing.length === 0) {
    throw new Error(`KUBECONFIG: ${paths} does not exist, and there is no service account token`);
  }
  const files = existing.map(loadFile).filter((file) => file !== undefined);
  const users = files.flatMap((file) => file.users);
  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: files.flatMap((file) => file.config.clusters),
    contexts: files.flatMap((file) => file.config.contexts),
    currentContext: context ?? files.map((file) => file.config.currentContext).find(Boolean) ?? "",
    users,
  });
  if (!config.getCurrentCluster()) {
    throw new Error(`KUBECONFIG: ${paths} has no cluster for context "${config.getCurrentContext()}"`);
  }

  const raw = users.find(({ name }) => name === config.getCurrentUser()?.name)?.raw ?? {};
  if (raw["as-user-extra"]) throw new Error("KUBECONFIG: as-user-extra is not supported");
  const impersonation = {
    ...(raw["as-groups"] && { "impersonate-group": raw["as-groups"] }),
    ...(raw["as-uid"] && { "impersonate-uid": raw["as-uid"] }),
  };
  return { config, impersonation };
}

interface RawUser {
  tokenFile?: string;
  "as-groups"?: string[];
  "as-uid"?: string;
  "as-user-extra"?: object;
}

interface ConfigFile {
  config: KubeConfig;
  users: Array<KubeConfig["users"][number] & { raw: RawUser }>;
}

function loadFile(path: string): ConfigFile | undefined {
  try {
    const whole: { users?: Array<{ user?: RawUser }> } | null = parse(readFileSync(path, "utf8"));
    if (!whole) return undefined;
    const config = new KubeConfig();
    config.loadFromFile(path);
    const users = config.users.map((user, index) => {
      const raw = whole.users?.[index]?.user ?? {};
      const authProvider = raw.tokenFile
        ? { config: { tokenFile: resolve(dirname(path), raw.tokenFile) } }
        : user.authProvider;
      return { ...user, authProvider, raw };
    });
    return { config, users };
  } catch (error) {
    // Keep only the error's first line. The others quote the file, which holds credentials.
    throw new Error(`KUBECONFIG: ${path} cannot be read: ${messageOf(error).split("\n")[0]}`);
  }
}

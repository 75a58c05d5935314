import type { Cluster } from "./cluster.ts";
import type { Options } from "./options.ts";

/** A part of the benchmark, which prints its own rows. It has one of the three methods. */
export interface Section {
  /** What `--only` calls it. */
  name: string;
  /** It needs the shared cluster with owners and sleep on, where the function may still have status to write. */
  private?: true;
  /** Runs before the shared cluster exists, and starts and stops its own sandbox. */
  alone?(options: Options): Promise<void>;
  /** Runs in the shared cluster at each size, and leaves every Deployment routed. */
  atEachSize?(cluster: Cluster, options: Options): Promise<void>;
  /** The same, at the main size only. */
  atMainSize?(cluster: Cluster, options: Options): Promise<void>;
}

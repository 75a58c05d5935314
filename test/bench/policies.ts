import { policy } from "../sandbox/objects.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range } from "../sandbox/waiting.ts";
import { LOGIN, ownerOf, PLATFORM, PUBLIC, startLogin } from "./login.ts";
import { nameAt } from "./measure.ts";
import { heading, percent, row } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, withoutEvents } from "./steps.ts";
import { bareServer, compareRates, requestsPerSecond } from "./traffic.ts";
import { tableTwin } from "./twins.ts";

const PER_NAMESPACE = 100;
const BACKEND_PORT = 8090;

/** What policies cost each request. A twin keeps the routes from before, and takes turns with the stock Caddy. */
export const policies: Section = {
  name: "policies",
  async alone({ mainSize: size, roundsAt }) {
    heading(`Policies, among ${size} Deployments`);
    const workspaces = range(size).map((index) => ({
      name: nameAt(index),
      namespace: `team-${Math.floor(index / PER_NAMESPACE)}`,
    }));
    const last = workspaces.at(-1);
    const host = `${last.name}.example.com`;
    const sandbox = await new Sandbox().install({
      namespaces: [...new Set(workspaces.map(({ namespace }) => namespace))],
      others: [PLATFORM],
      flags: ["--policy-namespace", PLATFORM, "--default-port", String(BACKEND_PORT)],
    });
    const { kube } = sandbox;
    let before: Awaited<ReturnType<typeof tableTwin>>;

    const change = async (work: () => Promise<unknown>) => {
      await withoutEvents(sandbox, async () => {
        await sandbox.activator.scaleToZero();
        await work();
        await catchUp(sandbox);
        await sandbox.activator.scaleToZero();
        await sandbox.quiet();
      });
    };
    const keepCopy = async () => {
      await before?.stop();
      before = await tableTwin(sandbox);
    };
    const compare = (to = host) =>
      compareRates(
        2 * roundsAt(size),
        () => requestsPerSecond(before.url, to),
        () => requestsPerSecond(sandbox.caddy.url, to),
      );

    const ends = [workspaces.at(-2), last];
    await change(async () => {
      await kube.create(policy("owners", { auth: PUBLIC }, PLATFORM));
      await inParallel(workspaces, 16, ({ namespace, name }) =>
        sandbox.deploy(`${namespace}/${name}`, { annotations: { owner: ownerOf(name) } }),
      );
      await inParallel(workspaces, 1, ({ namespace, name }) => sandbox.pod(`${namespace}/${name}`));
    });
    const servers = await Promise.all(
      ends.map(async ({ namespace, name }) =>
        bareServer((await sandbox.pod(`${namespace}/${name}`)).address, BACKEND_PORT),
      ),
    );

    await keepCopy();
    const others = workspaces.slice(0, -1);
    await change(() =>
      inParallel(others, 16, ({ namespace, name }) => {
        const spec = { allowCIDRs: ["127.0.0.0/8", `10.0.${Number(name.slice(-4, -2))}.${Number(name.slice(-2))}`] };
        return kube.create(
          policy(name, { targetRefs: [{ name }], ...spec, requestHeaders: { set: { "X-Policy": name } } }, namespace),
        );
      }),
    );
    for (const [index, what] of ["one of them", "none"].entries()) {
      const { share } = await compare(`${ends[index].name}.example.com`);
      row(`Beside ${others.length} policies, a host with ${what}`, `${(1 / share).toFixed(2)}x the cost without`);
    }

    await startLogin(sandbox);
    await change(async () => {
      await inParallel(others, 16, ({ namespace, name }) => kube.delete("RoutePolicy", namespace, name));
      await kube.patch("RoutePolicy", PLATFORM, "owners", { spec: { auth: { none: null, forward: LOGIN } } });
    });
    await keepCopy();
    await change(() =>
      kube.patch("RoutePolicy", PLATFORM, "owners", {
        spec: { auth: { ignoreOwner: null, forward: { ownership: {} } } },
      }),
    );
    const { perSecond, share } = await compare();
    row(
      `Requests/s with ${size} owners`,
      `${Math.round(perSecond)}, ${percent(share)} of the same policy's without ownership`,
    );

    for (const server of servers) server.close();
    await sandbox.stop();
  },
};

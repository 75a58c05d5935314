const container = (status: object) => ({
  name: "app",
  image: "stand-in",
  imageID: "",
  ready: false,
  restartCount: 0,
  ...status,
});

const crashing = (terminated: object) => ({
  phase: "Running",
  containerStatuses: [
    container({
      restartCount: 4,
      state: { waiting: { reason: "CrashLoopBackOff", message: "back-off 1m20s restarting failed container" } },
      lastState: { terminated },
    }),
  ],
});

const unreadyForLong = (phase: string) => ({
  phase,
  conditions: [{ type: "Ready", status: "False", lastTransitionTime: new Date(Date.now() - 5 * 60_000).toISOString() }],
});

/** Pod statuses as a kubelet and the scheduler write them. */
const STATUSES = {
  CrashLoopBackOff: crashing({ exitCode: 1, reason: "Error" }),
  OOMKilled: crashing({ exitCode: 137, reason: "OOMKilled" }),
  NotReady: unreadyForLong("Running"),
  NotStarted: unreadyForLong("Pending"),
  ImagePullBackOff: {
    phase: "Pending",
    containerStatuses: [
      container({ state: { waiting: { reason: "ErrImagePull", message: 'failed to pull "<b>{env.HOME}</b>"' } } }),
    ],
  },
  CreateContainerConfigError: {
    phase: "Pending",
    containerStatuses: [
      container({ state: { waiting: { reason: "CreateContainerConfigError", message: 'secret "git" not found' } } }),
    ],
  },
  Unschedulable: {
    phase: "Pending",
    conditions: [
      {
        type: "PodScheduled",
        status: "False",
        reason: "Unschedulable",
        message: "0/3 nodes are available: 3 Insufficient memory.",
      },
    ],
  },
};

/** The annotations with which the kubelet stand-in leaves a Pod in this state. */
export const stuckIn = (waitingReason: keyof typeof STATUSES) => ({
  "sandbox/status": JSON.stringify(STATUSES[waitingReason]),
});

/** The same for a Pod that the scheduler first found no node for at this time. */
export function unschedulableSince(time: number) {
  const { phase, conditions } = STATUSES.Unschedulable;
  const lastTransitionTime = new Date(time).toISOString();
  return { "sandbox/status": JSON.stringify({ phase, conditions: [{ ...conditions[0], lastTransitionTime }] }) };
}

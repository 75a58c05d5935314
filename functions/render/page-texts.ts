/** What each page says to a visitor who gets no answer from a Pod. */

export interface Page {
  status: number;
  look: "waiting" | "broken" | "closed";
  title: string;
  /** The next step, for someone who has no access to the cluster. */
  advice: string;
  /** The plain text for a client that is not a browser. */
  line: string;
  /** In seconds. A browser then loads the page again. */
  retryAfter?: number;
  /** HTML that replaces the "Try again" button. */
  link?: string;
  /** It names the visitor's account, and offers to switch. */
  namesAccount?: boolean;
  linksHome?: boolean;
  /** An HTTP/2 connection may still use an old Caddy config, so the client must reconnect to get the current one. */
  closesConnection?: boolean;
}

const OPENS_ITSELF = "This page opens it as soon as it is ready.";
export const TELL_ADMIN = "send this address to your administrator.";
const START_APP = "Start the app, and have it listen on 0.0.0.0 and not only on localhost.";
const SEE_STATUS = "An administrator can see why with caddy-router status.";

export const PAGES = {
  starting: {
    status: 503,
    look: "waiting",
    title: "Your workspace is starting",
    advice: OPENS_ITSELF,
    line: "This workspace is starting. Try again in a few seconds.",
    retryAfter: 2,
  },
  waking: {
    status: 503,
    look: "waiting",
    title: "Your workspace is waking up",
    advice: OPENS_ITSELF,
    line: "This workspace is not ready yet. Try again in a few seconds.",
    retryAfter: 2,
  },
  portSilent: {
    status: 503,
    look: "waiting",
    title: "This port does not answer yet",
    advice: `The workspace is awake. ${START_APP} This page keeps trying for a while.`,
    line: "This workspace is awake, but this port does not answer yet.",
    retryAfter: 2,
  },
  slowStart: {
    status: 503,
    look: "broken",
    title: "This workspace is taking too long to start",
    advice: `Undo its last change, or ${TELL_ADMIN} This page opens it if it does start.`,
    line: `This workspace is taking too long to start. ${SEE_STATUS}`,
    retryAfter: 10,
  },
  asleep: {
    status: 503,
    look: "closed",
    title: "This workspace is asleep or still starting",
    advice: "This address neither wakes it nor waits for it, but its main page does.",
    line: "This workspace is not running, and this request does not wake it.",
    link: '<a href="/">Open its main page</a>',
  },
  cannotStart: {
    status: 503,
    look: "broken",
    title: "This workspace cannot start",
    advice: `Undo its last change, or ${TELL_ADMIN} This page opens it once it is fixed.`,
    line: `This workspace cannot start. ${SEE_STATUS}`,
    retryAfter: 10,
  },
  notYours: {
    status: 403,
    look: "closed",
    title: "This workspace is not yours",
    advice: "Ask its owner to share it with you, or sign in with another account.",
    line: "This workspace is not yours.",
    linksHome: true,
    namesAccount: true,
  },
  denied: {
    status: 403,
    look: "closed",
    title: "This account is blocked",
    advice: `If that is a mistake, ${TELL_ADMIN}`,
    line: "This account is blocked.",
    namesAccount: true,
  },
  wrongAddress: {
    status: 403,
    look: "closed",
    title: "Your network may not use this host",
    advice: "Connect from a network that it allows, such as your VPN.",
    line: "Your address may not use this host.",
  },
  wrongOrigin: {
    status: 403,
    look: "closed",
    title: "Another site may not send this request",
    advice: "Open the workspace itself, and try again from there.",
    line: "Another site may not send this request.",
    link: '<a href="/">Open the workspace</a>',
  },
  nothingHere: {
    status: 404,
    look: "closed",
    title: "Nothing is running here",
    advice: "Check the address. If it is right, the workspace is stopped or not ready yet.",
    line: "Nothing is running at this host.",
  },
  nothingAtPath: {
    status: 404,
    look: "closed",
    title: "Nothing is running at this path",
    advice: `The part of the site that serves it is stopped, missing or not ready yet. If that lasts, ${TELL_ADMIN}`,
    line: "Nothing is running at this path.",
  },
  wrongPort: {
    status: 404,
    look: "broken",
    title: "This address leads to a wrong port",
    advice: `The workspace has no port of that name, so waiting does not help. Please ${TELL_ADMIN}`,
    line: `This address leads to a port that the workspace does not have. ${SEE_STATUS}`,
  },
  homeDown: {
    status: 503,
    look: "broken",
    title: "The list of workspaces is not available",
    advice: `A workspace's own address may still work. This page keeps trying. If it lasts, ${TELL_ADMIN}`,
    line: "The list of workspaces is not available. An administrator can see why with caddy-router doctor.",
    retryAfter: 10,
  },
  closed: {
    status: 503,
    look: "broken",
    title: "This host is closed",
    advice: `Its access policy cannot be applied, so nobody gets in. Please ${TELL_ADMIN}`,
    line: "This host is closed until its access policy can be applied.",
  },
  ownerless: {
    status: 503,
    look: "broken",
    title: "This workspace has no owner",
    advice: `Nobody gets in until it has one. Ask whoever created it to name one, or ${TELL_ADMIN}`,
    line: "This workspace has no owner, so nobody gets in.",
  },
  unchecked: {
    status: 503,
    look: "broken",
    title: "This workspace is closed to keep it private",
    advice: `Nothing checks who may enter, so nobody gets in. Please ${TELL_ADMIN}`,
    line: `This workspace is closed, since nothing checks who may enter. ${SEE_STATUS}`,
  },
  stale: {
    status: 503,
    look: "broken",
    title: "This workspace is out of reach for now",
    advice: `Its address has not been confirmed for too long, and may be someone else's by now. This page keeps trying. If it lasts, ${TELL_ADMIN}`,
    line: "This workspace is closed until its address is confirmed again. An administrator can see why with caddy-router doctor.",
    retryAfter: 10,
  },
  notAnswering: {
    status: 502,
    look: "broken",
    title: "This workspace is not answering",
    advice: `It is running, but its app does not answer on this port. ${START_APP} If it does, ${TELL_ADMIN}`,
    line: `This workspace is not answering. ${SEE_STATUS}`,
  },
  signInDown: {
    status: 502,
    look: "broken",
    title: "Sign-in is not working",
    advice: `The fault is not in your workspace. Try again in a minute, and if it lasts, ${TELL_ADMIN}`,
    line: `The sign-in service is not answering. ${SEE_STATUS}`,
  },
  unavailable: {
    status: 503,
    look: "waiting",
    title: "This address cannot be reached just now",
    advice: "The fault is not in your workspace. This page tries again by itself.",
    line: "This host cannot be looked up just now. Try again in a few seconds.",
    retryAfter: 2,
    closesConnection: true,
  },
} satisfies Record<string, Page>;

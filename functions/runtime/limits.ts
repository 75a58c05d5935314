/** Every event is answered within this time, which is shorter than the Trigger's timeout. */
export const EVENT_DEADLINE_MS = 25_000;
export const TRIGGER_TIMEOUT_S = 30;

export const KUBERNETES_TIMEOUT_MS = 8_000;
export const KUBERNETES_CONNECTIONS = 64;
/** Limited so that listing five kinds in hundreds of namespaces leaves connections free for an event's own reads. */
export const CALLS_PER_KIND = 10;
export const CADDY_READ_TIMEOUT_MS = 3_000;
export const CADDY_WRITE_TIMEOUT_MS = 10_000;

export const MAX_BODY_BYTES = 4 * 1024 * 1024;
/** The total for all request bodies that are being received at one time. */
export const MAX_BUFFERED_BYTES = 32 * 1024 * 1024;
export const MAX_WAITING_EVENTS = 1_000;

/** Requests that Caddy holds for a Pod. They are counted apart from events, so neither starves the other. */
export const MAX_HELD = 5_000;
export const MAX_HELD_PER_WORKSPACE = 256;

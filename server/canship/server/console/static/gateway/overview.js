// The cached GetOverview reply: the gateway's clock, its non-empty tables and the allowed calls.

import { callGateway } from "./api.js";

let overview, receivedAt;

export async function refreshOverview() {
  overview = await callGateway("Directory/GetOverview");
  receivedAt = performance.now();
}

export const isCallAllowed = (method) => overview.allowed_calls.includes(method);
export const hasRows = (...tables) => tables.some((name) => overview.filled_tables.includes(name));
export const getCallerName = () => overview.caller_name;
export const isClockPinned = () => overview.clock_is_pinned;

/** The gateway's time in epoch milliseconds, independent of the browser's clock. */
export function getGatewayTime() {
  return Date.parse(overview.now) + (isClockPinned() ? 0 : performance.now() - receivedAt);
}

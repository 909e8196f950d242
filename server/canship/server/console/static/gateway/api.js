// Client for the gateway's JSON API.

import { formatMessage } from "../messages.js";

const TOKEN_STORAGE_KEY = "canship.token";
const TIMEOUT_MS = 30_000;
const RETRY_DELAYS_MS = [300, 1500];
// These codes guarantee that nothing was written. After any other error, the outcome is unknown.
const REJECTION_CODES = new Set([
  "invalid_argument",
  "not_found",
  "already_exists",
  "failed_precondition",
  "permission_denied",
]);

class GatewayError extends Error {
  constructor(code, message) {
    super(formatMessage(message));
    this.gatewayMessage = message;
    this.code = code;
    this.isRejection = REJECTION_CODES.has(code);
  }
}

/** The token is kept in `sessionStorage`, never in a URL or a cookie. */
export const tokenStorage = {
  getToken: () => sessionStorage.getItem(TOKEN_STORAGE_KEY),
  setToken: (value) => sessionStorage.setItem(TOKEN_STORAGE_KEY, value),
  clearToken: () => sessionStorage.removeItem(TOKEN_STORAGE_KEY),
};

/** `method` is "Service/Method" without the "Service" suffix, such as "Promise/Check". */
export async function callGateway(method, request = {}, signal = undefined) {
  const headers = { "content-type": "application/json" };
  if (tokenStorage.getToken()) headers.authorization = `Bearer ${tokenStorage.getToken()}`;
  let response, responseBody;
  try {
    response = await fetch(`canship.v1.${method.replace("/", "Service/")}`, {
      method: "POST",
      headers,
      body: JSON.stringify(request),
      signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), signal].filter(Boolean)),
    });
    responseBody = await response.json();
  } catch {
    const cause = response ? `answered with status ${response.status}` : "did not answer";
    throw new GatewayError("unavailable", `The gateway ${cause}.`);
  }
  if (response.ok) return responseBody;
  if (responseBody.code === "unauthenticated") window.dispatchEvent(new Event("unauthenticated"));
  throw new GatewayError(responseBody.code, responseBody.message);
}

export function createRequestId() {
  return `console-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
}

const pendingRequestIds = new Map();

/**
 * Retries with the same `request_id` until the write succeeds or is rejected, so it is idempotent.
 */
export async function sendWriteRequest(method, request) {
  const key = JSON.stringify([method, request]);
  if (!pendingRequestIds.has(key)) pendingRequestIds.set(key, createRequestId());
  const requestWithId = { request_id: pendingRequestIds.get(key), ...request };
  for (const delayMs of [...RETRY_DELAYS_MS, null]) {
    try {
      const responseBody = await callGateway(method, requestWithId);
      pendingRequestIds.delete(key);
      return responseBody;
    } catch (error) {
      if (error.isRejection) pendingRequestIds.delete(key);
      if (error.isRejection || delayMs === null) throw error;
      await new Promise((resolve) => setTimeout(resolve, delayMs));
    }
  }
}

/** Returns a function that aborts the signal it last returned, and returns a new one. */
export function createSignalFactory() {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

import { callGateway } from "../gateway/api.js";
import { loadNames } from "../gateway/directory.js";
import { refreshOverview } from "../gateway/overview.js";
import { renderAsyncPanel } from "../widgets/panel.js";
import { startPolling } from "../widgets/polling.js";
import { isPromiseOpen } from "./enum-labels.js";

/**
 * Renders a promise with `renderPromise(promise, refreshPromise)`, and polls it while it is open:
 * only the gateway decides expiry, and another client may change it.
 */
export function renderPollingPromise(promise_id, pageSignal, onNotFound, renderPromise) {
  // The gateway's clock is refreshed too, because `performance.now()` stops while a device sleeps.
  const fetchPromise = (signal) =>
    Promise.all([callGateway("Promise/Get", { promise_id }, signal), refreshOverview()]);
  const serializePromise = ({ status, lines, risks }) => JSON.stringify([status, lines, risks]);
  let renderedPromise;

  const element = renderAsyncPanel(async (signal) => {
    const [promise] = await fetchPromise(signal).catch((error) => {
      if (error.code === "not_found") return [error];
      throw error;
    });
    await loadNames(promise, signal);
    if (signal.aborted || pageSignal.aborted) return null;
    if (promise instanceof Error) return onNotFound(promise);
    renderedPromise = promise;
    return renderPromise(promise, element.refreshContent);
  });

  startPolling(async () => {
    if (!element.isConnected || !renderedPromise || !isPromiseOpen(renderedPromise.status)) return;
    const [latest] = await fetchPromise(pageSignal);
    // Re-render only on a change, to preserve partial input in the order number field.
    if (serializePromise(latest) !== serializePromise(renderedPromise)) element.refreshContent();
  }, pageSignal);
  return element;
}

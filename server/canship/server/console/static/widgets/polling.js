const POLL_INTERVAL_MS = 2000;

/**
 * Calls `poll` at intervals, and when the tab becomes visible, until `signal` aborts. Calls do not
 * overlap, and a failed one is repeated at the next interval.
 */
export function startPolling(poll, signal) {
  let isPolling = false;
  const runPoll = async () => {
    if (isPolling || document.hidden) return;
    isPolling = true;
    await poll().catch(() => {});
    isPolling = false;
  };
  const timer = setInterval(runPoll, POLL_INTERVAL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", runPoll, { signal });
}

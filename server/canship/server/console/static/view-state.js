// The scroll position and loaded pages of each history entry, which Back and Forward restore.

import { createRequestId } from "./gateway/api.js";

const viewStates = new Map();
history.scrollRestoration = "manual";

export function getViewState() {
  if (!history.state) history.replaceState(createRequestId(), "");
  if (!viewStates.has(history.state)) viewStates.set(history.state, { scrollY: 0, pageCounts: {} });
  return viewStates.get(history.state);
}

/** Restores the scroll position as `content` loads, and then records it until `signal` aborts. */
export function trackScrollPosition(content, signal) {
  const state = getViewState();
  let isRestoring = true;
  const stopRestoring = () => {
    isRestoring = false;
    observer.disconnect();
  };
  const observer = new ResizeObserver(() => {
    window.scrollTo(0, state.scrollY);
    if (window.scrollY >= Math.floor(state.scrollY)) stopRestoring();
  });
  observer.observe(content);
  signal.addEventListener("abort", stopRestoring);
  for (const eventType of ["wheel", "keydown", "pointerdown"])
    window.addEventListener(eventType, stopRestoring, { signal, passive: true });
  const recordPosition = () => isRestoring || (state.scrollY = window.scrollY);
  // A click may navigate before the scroll event that precedes it is dispatched.
  for (const eventType of ["scroll", "click"])
    window.addEventListener(eventType, recordPosition, { signal });
}

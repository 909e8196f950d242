import { createElement as h } from "../dom.js";
import { formatRemainingTime } from "../format.js";
import { getGatewayTime, isClockPinned } from "../gateway/overview.js";

const TICK_MS = 250;
const WARNING_THRESHOLD_SECONDS = 60;

/** The time until `expires_at` by the gateway's clock. Calls `onExpiry` once, at zero. */
export function renderCountdown({ created_at, expires_at }, onExpiry) {
  const [startMs, endMs] = [Date.parse(created_at), Date.parse(expires_at)];
  const timerText = h("strong", { role: "timer" });
  const bar = h("i");
  const suffix = isClockPinned() ? "left. The gateway's clock is pinned." : "left to confirm";
  const element = h("div.countdown", h("p", "Held: ", timerText, " ", suffix), h("div.bar", bar));

  function updateCountdown() {
    const remainingMs = Math.max(0, endMs - getGatewayTime());
    timerText.textContent = formatRemainingTime(Math.ceil(remainingMs / 1000));
    bar.style.setProperty("--ratio", remainingMs / (endMs - startMs));
    element.classList.toggle("urgent", remainingMs <= WARNING_THRESHOLD_SECONDS * 1000);
    return remainingMs;
  }
  const timer = setInterval(() => {
    if (element.isConnected && updateCountdown() > 0) return;
    clearInterval(timer);
    if (element.isConnected) onExpiry();
  }, TICK_MS);
  updateCountdown();
  return element;
}

// Loading, empty and error states.

import { createElement as h } from "../dom.js";

export function renderSkeleton() {
  return h("div.skeleton", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
}

export function renderEmptyState(title, ...explanation) {
  return h("div.empty", h("strong", title), explanation.length > 0 && h("p", explanation));
}

export function renderNoMatchState() {
  return renderEmptyState("Nothing matches", "Change or clear the filters.");
}

/** `variant` is "success", "warning", "error" or "neutral". */
export function renderNotice(variant, ...content) {
  return h(`div.notice.${variant}`, { role: variant === "error" ? "alert" : "status" }, content);
}

export function renderErrorState(error, onRetry) {
  return renderNotice(
    "error",
    h("span", error.message),
    h("button", { onclick: onRetry }, "Try again"),
  );
}

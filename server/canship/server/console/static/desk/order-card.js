// The order card: the editor, a pending Hold request, or the resulting promise.

import { createElement as h, replaceChildren } from "../dom.js";
import { createRequestId, sendWriteRequest } from "../gateway/api.js";
import { buildAcceptedLines } from "../promises/line-promise.js";
import { navigateToPage } from "../routes.js";
import { renderConfirmationButton } from "../widgets/dialog.js";
import { renderAsyncPanel, renderCard } from "../widgets/panel.js";
import { renderErrorState, renderNotice } from "../widgets/states.js";
import { renderOrderEditor } from "./order-editor.js";
import { renderPromisedOrder } from "./promised-order.js";

export function renderOrderCard(draft, title, signal) {
  const body = h("div.stack");
  const discardButton = renderDiscardButton(draft);
  const element = renderCard("Order", discardButton, body);
  element.querySelector("h2").textContent = title;
  element.classList.add("order");
  element.tabIndex = -1;
  let editor; // Created once, so that its listeners are registered once.
  let reopenNotice; // Explains why the order was reopened.

  /** `lines` is the displayed Check result. The gateway books exactly that, or nothing. */
  function submitOrder(lines, extraFields) {
    const request = {
      ...draft.request,
      request_id: createRequestId(),
      accepted: buildAcceptedLines(lines),
      ...(draft.amendedPromiseId
        ? { promise_id: draft.amendedPromiseId }
        : {
            customer_id: draft.customerId,
            recommendation_id: draft.lines.findLast((line) => line.recommendation_id)
              ?.recommendation_id,
            match_accepted: true,
          }),
      ...extraFields,
    };
    draft.setState({ unanswered_hold: request });
    element.focus({ preventScroll: true });
  }

  function reopenOrder(variant, text, draftFields) {
    reopenNotice = renderNotice(variant, text);
    draft.setState({ ...draftFields });
    reopenNotice = null;
  }

  async function sendRequest() {
    const { amendedPromiseId, unanswered_hold } = draft;
    const method = amendedPromiseId ? "Promise/Amend" : "Promise/Hold";
    const { promise_id } = await sendWriteRequest(method, unanswered_hold);
    if (signal.aborted) return; // The next page load resends it, for the same reply.
    if (amendedPromiseId) {
      draft.resetDraft();
      navigateToPage("promise", { id: promise_id });
    } else if (promise_id) draft.setState({ promise_id });
    else reopenOrder("warning", "Supply has changed, so nothing was held. Read the new answer.");
  }

  function renderPendingRequest() {
    const panel = renderAsyncPanel(() =>
      sendRequest().catch((error) => {
        if (signal.aborted) return null;
        if (error.isRejection) return reopenOrder("error", error.message);
        const message = `${error.message} Trying again is safe: it cannot book the order twice.`;
        return renderErrorState({ message }, panel.refreshContent);
      }),
    );
    return panel;
  }

  draft.addChangeListener("state", () => {
    const hadFocus = element.contains(document.activeElement);
    if (hadFocus) element.focus({ preventScroll: true });
    if (draft.unanswered_hold) replaceChildren(body, renderPendingRequest());
    else if (draft.promise_id)
      replaceChildren(body, renderPromisedOrder(draft, reopenOrder, signal));
    else {
      editor ??= renderOrderEditor(draft, submitOrder, signal);
      replaceChildren(body, reopenNotice, editor);
      if (hadFocus && !draft.lines.length) editor.focusInput();
    }
    if (reopenNotice && hadFocus) reopenNotice.scrollIntoView({ block: "nearest" });
  });
  draft.addChangeListener("order state", () => {
    discardButton.hidden = !draft.isOpen || !(draft.lines.length || draft.amendedPromiseId);
  });
  draft.addEventListener("order", () => body.querySelector(":scope > .notice")?.remove());
  // Supply may have changed while another tab was in use.
  const recheckOrder = () => !document.hidden && draft.isOpen && editor.recheckOrder();
  document.addEventListener("visibilitychange", recheckOrder, { signal });
  element.focusInput = () => draft.isOpen && editor.focusInput();
  return element;
}

function renderDiscardButton(draft) {
  const { amendedPromiseId } = draft;
  const texts = amendedPromiseId
    ? ["Discard changes", "Discard these changes?", "The order stays as it was."]
    : ["Clear order", "Remove all lines?", "Nothing has been held."];
  const button = renderConfirmationButton(...texts, async () => {
    draft.resetDraft();
    if (amendedPromiseId) navigateToPage("promise", { id: amendedPromiseId });
  });
  button.classList.add("borderless");
  return button;
}

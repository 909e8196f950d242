// The status of a promise, with the controls that confirm, change, release and repeat it.

import { createElement as h } from "../dom.js";
import { sendWriteRequest } from "../gateway/api.js";
import { isCallAllowed } from "../gateway/overview.js";
import { buildHref } from "../routes.js";
import { renderActionButton } from "../widgets/action-button.js";
import { openDialog, renderConfirmationButton } from "../widgets/dialog.js";
import { renderNotice } from "../widgets/states.js";
import { renderCountdown } from "./countdown.js";
import { isFromErp, isPromiseOpen } from "./enum-labels.js";
import { buildAcceptedLines } from "./line-promise.js";

export function renderPromiseControls(promise, refreshPromise) {
  const { promise_id, status } = promise;
  if (status.state === "PROMISE_STATE_HELD") return renderHoldControls(promise, refreshPromise);
  const isConfirmed = status.state === "PROMISE_STATE_CONFIRMED";
  const reference = status.reference && ` as ${status.reference}`;
  const releaseButton =
    isConfirmed &&
    !isFromErp(status) &&
    isCallAllowed("Release") &&
    renderConfirmationButton(
      "Release",
      "Release this confirmed order?",
      "Its goods and machine time may then be promised to others. The ERP's own lines stay.",
      () => sendWriteRequest("Promise/Release", { promise_id }).then(refreshPromise),
    );
  return h(
    "div.stack",
    isConfirmed && renderNotice("success", h("strong", `Order confirmed${reference}`)),
    h("div.row", renderEditActions(promise, refreshPromise), releaseButton),
  );
}

/** Change, Hold again and the ERP number, as far as the promise's state allows them. */
export function renderEditActions(promise, onChanged) {
  const { promise_id, status } = promise;
  if (!isCallAllowed("Hold")) return null;
  const renderDeskLink = (text, mode) =>
    status.customer_id &&
    h(
      "a.button",
      { href: buildHref("desk", { customer: status.customer_id, [mode]: promise_id }) },
      text,
    );
  if (!isPromiseOpen(status)) return renderDeskLink("Hold again", "copy");
  if (isFromErp(status)) return null;
  const referenceLabel = status.reference ? "Correct ERP number" : "Add ERP number";
  return [
    !status.handed_over && renderDeskLink("Change", "change"),
    status.state === "PROMISE_STATE_CONFIRMED" &&
      !(status.handed_over && status.reference) &&
      h("button", { onclick: () => openReferenceDialog(promise, onChanged) }, referenceLabel),
  ];
}

/** Enter in the input clicks the button that `getButton` returns. */
function renderReferenceInput(value, getButton) {
  return h("input", {
    value,
    maxlength: 200,
    autocomplete: "off",
    onkeydown: ({ key, isComposing }) => key === "Enter" && !isComposing && getButton().click(),
  });
}

function openReferenceDialog({ promise_id, status }, onChanged) {
  const body = h("div.stack");
  const input = renderReferenceInput(status.reference, () => saveButton);
  const saveReference = async () => {
    if (!input.value.trim()) throw new Error("Type the order's number in the ERP.");
    await sendWriteRequest("Promise/Confirm", { promise_id, reference: input.value.trim() });
    dialog.close();
    onChanged();
  };
  const saveButton = renderActionButton("Save number", body, saveReference, "primary");
  body.append(h("label.field", "ERP order number", input), h("div.row.end", saveButton));
  const dialog = openDialog("Order number in the ERP", null, body);
  dialog.classList.add("narrow");
  input.focus();
  input.select();
}

function renderHoldControls(promise, refreshPromise) {
  const { promise_id, status, lines, risks } = promise;
  const element = h("div.stack", renderCountdown(status, refreshPromise));
  if (!isCallAllowed("Confirm")) return element;
  const sendCommand = (method, fields) =>
    sendWriteRequest(method, { promise_id, ...fields }).then(refreshPromise);
  const referenceInput = renderReferenceInput("", () => confirmButton);
  const sendConfirm = (accept_risk) =>
    sendCommand("Promise/Confirm", {
      reference: referenceInput.value.trim(),
      accepted: buildAcceptedLines(lines),
      accept_risk,
    });
  const acceptRiskButton = renderActionButton("Confirm anyway", element, () => sendConfirm(true));
  acceptRiskButton.hidden = !risks.length;
  const confirmPromise = () =>
    sendConfirm(false).catch((error) => {
      // The risk may be newer than the last poll.
      if (error.gatewayMessage?.includes("`accept_risk`")) acceptRiskButton.hidden = false;
      throw error;
    });
  const confirmButton = renderActionButton("Confirm order", element, confirmPromise, "primary");
  element.append(
    h(
      "div.row.bottom",
      h("label.field.grow", "ERP order number, if there is one", referenceInput),
      confirmButton,
      acceptRiskButton,
      renderEditActions(promise, refreshPromise),
      renderActionButton("Release", element, () => sendCommand("Promise/Release")),
    ),
  );
  return element;
}

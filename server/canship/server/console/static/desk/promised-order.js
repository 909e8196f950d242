// An order that has a promise. If the promise expires or is released, the order is reopened.

import { createElement as h } from "../dom.js";
import { formatQuantity } from "../format.js";
import { itemDirectory } from "../gateway/directory.js";
import { renderPromiseControls } from "../promises/controls.js";
import { renderRiskNotices } from "../promises/risks.js";
import { renderLinePromise } from "../promises/line-promise.js";
import { renderLineValue, renderOrderSummary } from "../promises/order-summary.js";
import { renderPollingPromise } from "../promises/polling-promise.js";
import { renderPromiseLink } from "../widgets/labels.js";
import { renderNotice } from "../widgets/states.js";
import { buildDraftFields } from "./draft.js";

const REOPEN_NOTICES = {
  PROMISE_STATE_EXPIRED: [
    "warning",
    "The hold has expired. Its goods are free again, and the dates are checked anew.",
  ],
  PROMISE_STATE_RELEASED: ["neutral", "The order is released. It can be changed and held again."],
};
const COLUMNS = [
  ["line-number", "#"],
  ["item", "Item"],
  ["line-quantity", "Quantity"],
  ["unit", "Unit"],
  ["line-promise", "Delivery"],
  ["number.value", "Value"],
];

export function renderPromisedOrder(draft, reopenOrder, signal) {
  const { promise_id, prices } = draft;
  // A stale reply for this `promise_id` must not clear a newer promise from the draft.
  const reopenIfCurrent = (...notice) => draft.promise_id === promise_id && reopenOrder(...notice);
  const handleNotFound = (error) => reopenIfCurrent("error", error.message);
  return renderPollingPromise(promise_id, signal, handleNotFound, async (promise, refresh) => {
    const { status, lines, order_lines, risks, history } = promise;
    const isAmended = history.some(({ kind }) => kind === "amended");
    if (status.state in REOPEN_NOTICES)
      return reopenIfCurrent(
        ...REOPEN_NOTICES[status.state],
        isAmended && buildDraftFields(promise),
      );
    await prices.loadEntries(
      lines.map((line) => line.sku),
      signal,
    );
    const dates = order_lines.map((line) => line.requested_date);
    const isHeld = status.state === "PROMISE_STATE_HELD";
    return h(
      "div.stack",
      status.state === "PROMISE_STATE_CLOSED" &&
        renderNotice("neutral", "The ERP has closed this order."),
      renderPromiseControls(promise, refresh),
      history.some(({ kind }) => ["amended", "repromised", "rescheduled"].includes(kind)) &&
        renderNotice(
          "neutral",
          "The order has changed since it was held. These are its lines now.",
        ),
      renderRiskNotices(risks),
      h(
        "table.order-grid.read-only",
        h(
          "thead",
          h(
            "tr",
            COLUMNS.map(([name, title]) => h(`th.${name}`, { scope: "col" }, title)),
          ),
        ),
        h(
          "tbody",
          lines.map((line, index) => renderLine(line, index + 1, dates[index], prices)),
        ),
      ),
      h(
        "div.order-footer",
        h(
          "div.row",
          h("div.grow", renderOrderSummary(lines, dates, prices)),
          renderPromiseLink(promise_id, "Why these dates?"),
          h(
            isHeld ? "button" : "button.primary",
            { onclick: () => draft.resetDraft() },
            "Start a new order",
          ),
        ),
      ),
    );
  });
}

function renderLine(line, number, requestedDate, prices) {
  const { name, unit } = itemDirectory.getEntry(line.sku);
  const cells = [
    String(number),
    [h("span", name || line.sku), name && h("span.sku", line.sku)],
    formatQuantity(line.quantity),
    unit,
    renderLinePromise(line, requestedDate),
    renderLineValue(line, prices),
  ];
  return h(
    "tr",
    cells.map((content, index) => h(`td.${COLUMNS[index][0]}`, content)),
  );
}

// The editor of an open order: its terms, the grid of lines, the entry row and the summary.

import { isValidQuantity } from "../decimal.js";
import { createElement as h, replaceChildren } from "../dom.js";
import { isCallAllowed } from "../gateway/overview.js";
import { DELIVERY_POLICY_LABELS } from "../promises/enum-labels.js";
import { isLineLate, isLineShort } from "../promises/line-promise.js";
import { renderOrderSummary } from "../promises/order-summary.js";
import { renderSupplyAge } from "../supply/supply-age.js";
import { renderSelect } from "../widgets/selection.js";
import { renderEmptyState, renderErrorState, renderNotice } from "../widgets/states.js";
import { renderEntryRow } from "./entry-row.js";
import { OrderCheck } from "./order-check.js";
import { renderOrderLine } from "./order-line.js";
import { openPreemptionDialog } from "./preemption.js";

const COLUMNS = [
  ["line-number", "#"],
  ["item", "Item"],
  ["line-quantity", "Quantity"],
  ["unit", "Unit"],
  ["site", "Site"],
  ["line-promise", "Delivery"],
  ["number.value", "Value"],
];
const INVALID_QUANTITY = { errorMessage: "Type a quantity above 0, such as 12 or 2.5." };
const MAX_NAMED_LINES = 8;

/** `submitOrder(lines, fields)` receives the Check result that is on the screen. */
export function renderOrderEditor(draft, submitOrder, signal) {
  const check = new OrderCheck(draft);
  const rows = new Map(); // By line id. Rows are reused, which preserves focus and partial input.
  const body = h("tbody", { onkeydown: (event) => moveFocus(event, entryRow) });
  const headerCells = COLUMNS.map(([name, title]) => h(`th.${name}`, { scope: "col" }, title));
  const grid = h("table.order-grid", h("thead", h("tr", headerCells, h("td.remove"))), body);
  const emptyState = renderEmptyState(
    "No lines yet",
    "Type a SKU, Enter, a quantity, Enter. Or paste lines from a spreadsheet.",
  );
  const entryRow = renderEntryRow(draft, signal);
  const [messages, summary, supplyAge] = [h("div.stack"), h("div.grow"), h("div")];
  const terms = renderTerms(draft);

  const isComplete = () =>
    Boolean(check.reply?.supply && !check.reply.supply.stale) &&
    draft.validLines.length === draft.lines.length &&
    !draft.entries.length;
  const canSubmit = () => isComplete() && check.reply.lines.some((line) => line.schedule.length);
  // An item that is still in the entry row becomes a line first, and its answer must be seen.
  const handleSubmit = () =>
    (entryRow.querySelector("input").value.trim() && entryRow.submitEntry()) ||
    (canSubmit() && submitOrder(check.reply.lines));
  const submitButton = h(
    "button.primary",
    { onclick: handleSubmit, title: "Ctrl+Enter" },
    draft.amendedPromiseId ? "Save changes" : "Hold order",
  );
  const preemptButton = h(
    "button",
    { onclick: () => isComplete() && openPreemptionDialog(draft, submitOrder) },
    "Take from other orders",
  );

  function showLines() {
    const ids = new Set(draft.lines.map((line) => line.id));
    for (const [id, row] of rows) {
      if (ids.has(id)) continue;
      if (row.contains(document.activeElement)) focusQuantity(row.nextElementSibling, entryRow);
      row.remove();
      rows.delete(id);
    }
    let nextRow = body.firstElementChild;
    draft.lines.forEach((line, index) => {
      if (!rows.has(line.id)) rows.set(line.id, renderOrderLine(draft, line.id));
      if (nextRow === rows.get(line.id)) nextRow = nextRow.nextElementSibling;
      else body.insertBefore(rows.get(line.id), nextRow);
      rows.get(line.id).showLine(line, index + 1, check.sites);
    });
    [emptyState.hidden, grid.hidden] = [rows.size > 0, !rows.size];
    grid.classList.toggle("single-site", check.sites.length < 2);
    terms.showTerms(check.sites);
  }

  function showAnswers() {
    for (const line of draft.lines) {
      const state = isValidQuantity(line.quantity) ? check.getLineState(line.id) : INVALID_QUANTITY;
      rows.get(line.id).showAnswer(line, state);
    }
    const { lines = [], supply, customer_unknown } = check.reply ?? {};
    const dates = draft.validLines.map((line) => draft.getRequestedDate(line));
    replaceChildren(summary, lines.length > 0 && renderOrderSummary(lines, dates, draft.prices));
    replaceChildren(supplyAge, supply && renderSupplyAge(supply));
    replaceChildren(
      messages,
      check.error && !check.error.isLineError && renderErrorState(check.error, recheckOrder),
      renderLineNotice(
        draft,
        (line) => !isValidQuantity(line.quantity) || check.getLineState(line.id).errorMessage,
        (names) => `Correct ${names} first.`,
      ),
      renderLineNotice(
        draft,
        (line) => check.getLineState(line.id).previousAnswer,
        (names) => `The answer has changed for ${names}.`,
      ),
      customer_unknown &&
        renderNotice(
          "neutral",
          "This customer is not in the customer master, so items that are blocked for any segment or region are withheld.",
        ),
    );
    preemptButton.hidden =
      Boolean(draft.amendedPromiseId) ||
      !lines.some((line, index) => isLineShort(line) || isLineLate(line, dates[index]));
  }

  const showButtons = () => {
    submitButton.ariaDisabled = !canSubmit();
    preemptButton.ariaDisabled = !isComplete();
  };
  const recheckOrder = () => check.checkOrder();
  check.addEventListener("change", () => {
    showLines();
    if (!check.isPending) showAnswers();
    grid.ariaBusy = check.isPending;
    showButtons();
    if (entryRow.contains(document.activeElement)) entryRow.scrollIntoView({ block: "nearest" });
  });
  draft.addEventListener("entries", showButtons);
  draft.addChangeListener("order state", () =>
    draft.isOpen ? recheckOrder() : check.cancelCheck(),
  );

  const canWrite = isCallAllowed("Hold");
  const handleKeyDown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || !canWrite) return;
    event.stopPropagation();
    handleSubmit();
  };
  const element = h(
    "div.stack",
    terms,
    emptyState,
    grid,
    entryRow,
    supplyAge,
    h(
      "div.order-footer",
      messages,
      h(
        "div.row",
        summary,
        canWrite
          ? [preemptButton, submitButton]
          : h("p.muted", "This token can check dates, but not hold them."),
      ),
    ),
  );
  element.addEventListener("keydown", handleKeyDown, { capture: true });
  return Object.assign(element, { recheckOrder, focusInput: entryRow.focusInput });
}

function renderTerms(draft) {
  const dateInput = h("input", {
    type: "date",
    max: "9999-12-31",
    onchange: () => draft.updateOrder({ requested_date: dateInput.value }),
  });
  const policySelect = renderSelect(Object.entries(DELIVERY_POLICY_LABELS), draft.delivery, {
    onchange: () => draft.updateOrder({ delivery: policySelect.value }),
  });
  const splitCheckbox = h("input", {
    type: "checkbox",
    onchange: () => draft.updateOrder({ split_sites: splitCheckbox.checked }),
  });
  const splitField = h("label.checkbox", splitCheckbox, "A line may ship from several sites");
  const element = h(
    "div.order-terms",
    h("label.field", "Requested by", dateInput),
    h("label.field", "Delivery", policySelect),
    splitField,
  );
  element.showTerms = (sites) => {
    // Assigning `value`, even unchanged, clears a partially typed date.
    if (dateInput.value !== draft.requested_date) dateInput.value = draft.requested_date;
    policySelect.value = draft.delivery;
    [splitCheckbox.checked, splitField.hidden] = [draft.split_sites, sites.length < 2];
  };
  return element;
}

/** Names the lines that match `isSelected`, which may be scrolled out of view. */
function renderLineNotice(draft, isSelected, formatText) {
  const names = draft.lines.flatMap((line, index) =>
    isSelected(line) ? [`line ${index + 1} (${line.sku})`] : [],
  );
  if (!names.length) return null;
  const otherCount = names.length - MAX_NAMED_LINES;
  const text =
    names.slice(0, MAX_NAMED_LINES).join(", ") + (otherCount > 0 ? ` and ${otherCount} more` : "");
  return renderNotice("warning", formatText(text));
}

/** In a quantity input, the vertical arrow keys move between lines, and Enter to the entry row. */
function moveFocus(event, entryRow) {
  if (!event.target.matches("input.quantity")) return;
  const row = event.target.closest("tr");
  if (event.key === "Enter") entryRow.focusInput();
  if (event.key === "ArrowDown") focusQuantity(row.nextElementSibling, entryRow);
  if (event.key === "ArrowUp") focusQuantity(row.previousElementSibling ?? row, entryRow);
  if (["ArrowDown", "ArrowUp"].includes(event.key)) event.preventDefault();
}

/** Without a `row`, focuses the entry row. */
function focusQuantity(row, entryRow) {
  if (!row) return entryRow.focusInput();
  row.querySelector("input.quantity").focus();
  row.querySelector("input.quantity").select();
}

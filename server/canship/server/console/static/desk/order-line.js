// One editable row of the order grid.

import { isValidQuantity } from "../decimal.js";
import { createElement as h, replaceChildren } from "../dom.js";
import { formatDate, formatQuantity, joinParts } from "../format.js";
import { itemDirectory } from "../gateway/directory.js";
import {
  formatLinePromise,
  renderLinePromise,
  sumScheduledQuantity,
} from "../promises/line-promise.js";
import { renderLineValue } from "../promises/order-summary.js";
import { formatQuantityWithUnit, renderCaptionedText } from "../widgets/labels.js";
import { renderSelect } from "../widgets/selection.js";
import { renderItemButton } from "./item-dialog.js";

/**
 * `showLine(line, number, sites)` displays the draft's line, and `showAnswer(state)` its part of
 * the Check reply. Each renders only what has changed, which keeps a long order responsive.
 */
export function renderOrderLine(draft, id) {
  const { sku } = draft.getLine(id);
  const input = h("input.quantity", {
    inputmode: "decimal",
    maxlength: 30,
    autocomplete: "off",
    oninput: () => draft.updateLine(id, { quantity: input.value.trim() }),
    onchange: () => {
      const value = input.value.trim();
      if (isValidQuantity(value)) draft.recordEvent("cart", sku, { value });
    },
  });
  const removeButton = h("button.borderless.icon", { onclick: () => draft.removeLine(id) }, "×");
  const [numberCell, itemCell, unitCell, siteCell, answerCell, valueCell] = [
    "line-number",
    "item",
    "unit",
    "site",
    "line-promise",
    "number.value",
  ].map((className) => h(`td.${className}`));
  const row = h(
    "tr",
    numberCell,
    itemCell,
    h("td.line-quantity", input),
    unitCell,
    siteCell,
    answerCell,
    valueCell,
    h("td.remove", removeButton),
  );
  const renderedKeys = {};
  const hasChanged = (part, ...values) => {
    const [previousKey, key] = [renderedKeys[part], JSON.stringify(values)];
    renderedKeys[part] = key;
    return previousKey !== key;
  };
  const renderFieldSelect = (field, label, options, value) =>
    renderSelect(options, value, {
      "aria-label": `${label} ${itemDirectory.getName(sku)}`,
      onchange: ({ target }) => draft.updateLine(id, { [field]: target.value }),
    });

  row.showLine = (line, number, sites) => {
    const { quantity, unit = "", site = "", requested_date, components } = line;
    if (hasChanged("number", number)) numberCell.textContent = number;
    if (input.value.trim() !== quantity) input.value = quantity;
    const item = itemDirectory.getEntry(sku);
    if (!hasChanged("line", item.name, item.unit, item.units, unit, site, sites)) return;
    const notes = joinParts(
      requested_date && `requested by ${formatDate(requested_date)}`,
      components?.length > 0 && "customized",
    );
    replaceChildren(itemCell, renderItemButton(draft, sku), notes && h("small", notes));
    input.ariaLabel = `Quantity of ${itemDirectory.getName(sku)}`;
    removeButton.ariaLabel = `Remove ${itemDirectory.getName(sku)}`;
    const unitNames = [...new Set([...(item.units ?? []).map((each) => each.unit), unit])];
    const unitOptions = [
      ["", item.unit || "units"],
      ...unitNames.filter(Boolean).map((name) => [name, name]),
    ];
    replaceChildren(
      unitCell,
      unitOptions.length > 1 ? renderFieldSelect("unit", "Unit of", unitOptions, unit) : item.unit,
    );
    const siteOptions = [["", "Any"], ...sites.map((name) => [name, name])];
    replaceChildren(
      siteCell,
      sites.length > 1 && renderFieldSelect("site", "Site for", siteOptions, site),
    );
  };

  /** `previousAnswer` is set if the same request got another answer before. */
  row.showAnswer = (line, { answer, previousAnswer, errorMessage }) => {
    const requestedDate = draft.getRequestedDate(line);
    const mergeTargets = answer?.substitutes.map(
      (each) => !line.requested_date && draft.lines.indexOf(draft.findMergeTarget(each.sku)) + 1,
    );
    const values = [answer, previousAnswer, errorMessage, requestedDate, mergeTargets];
    if (!hasChanged("answer", ...values)) return;
    input.ariaInvalid = Boolean(errorMessage);
    row.classList.toggle("changed", Boolean(previousAnswer));
    replaceChildren(valueCell, answer && renderLineValue(answer, draft.prices));
    replaceChildren(
      answerCell,
      errorMessage && h("p.shortage", errorMessage),
      answer && [
        renderLinePromise(answer, requestedDate),
        previousAnswer && h("p.previous", `Before: ${formatLinePromise(previousAnswer)}`),
        answer.substitutes.map((substitute, index) =>
          renderSubstitute(draft, line, answer, substitute, mergeTargets[index]),
        ),
      ],
    );
  };
  return row;
}

/** The button moves the substitute's quantity off the line, so that the total stays the same. */
function renderSubstitute(draft, line, answer, substitute, targetLineNumber) {
  const { sku, supersedes } = substitute;
  const quantity = sumScheduledQuantity(substitute);
  const label = targetLineNumber
    ? `Raise line ${targetLineNumber} by ${formatQuantity(quantity)}`
    : `Take ${formatQuantityWithUnit(quantity, sku)} instead`;
  const handleClick = ({ detail, target }) => {
    // The answer is out of date while the order is being checked.
    if (detail > 1 || target.closest("[aria-busy=true]")) return;
    target.closest(".order").focus({ preventScroll: true });
    draft.substituteQuantity(line.id, answer.quantity, sku, quantity);
  };
  const name = itemDirectory.getName(sku);
  return h(
    "div.substitute",
    h(
      "div.row.space-between",
      renderCaptionedText(name, joinParts(sku, supersedes ? "its successor" : "an alternative")),
      h("button.add", { onclick: handleClick, "aria-label": `${label}: ${name}` }, label),
    ),
    renderLinePromise(substitute, draft.getRequestedDate(line)),
  );
}

// The prices of an order's lines, its total, and its counts of short and late lines.

import { createElement as h } from "../dom.js";
import { formatCount, formatMoney, formatPrice } from "../format.js";
import { renderBadge, renderCaptionedText } from "../widgets/labels.js";
import { isLineLate, isLineShort, sumScheduledQuantity } from "./line-promise.js";

/** The value of what is scheduled, in cents. What is short is not sold. */
const computeCents = (line, unitPrice) =>
  Math.round(100 * Number(sumScheduledQuantity(line)) * Number(unitPrice ?? 0));

export function renderLineValue(line, prices) {
  const { unit_price, unit } = prices.getEntry(line.sku);
  if (!unit_price) return h("span.muted", "No price");
  return renderCaptionedText(
    formatMoney(computeCents(line, unit_price) / 100),
    `${formatPrice(unit_price)} / ${unit || "unit"}`,
  );
}

/** `requestedDates` has one element for each of `lines`. */
export function renderOrderSummary(lines, requestedDates, prices) {
  const getPrice = (line) => prices.getEntry(line.sku).unit_price;
  const shortCount = lines.filter(isLineShort).length;
  const lateCount = lines.filter((line, index) => isLineLate(line, requestedDates[index])).length;
  const unpricedCount = lines.filter((line) => !getPrice(line)).length;
  const cents = lines.reduce((sum, line) => sum + computeCents(line, getPrice(line)), 0);
  const exclusions = [
    shortCount > 0 && "what is short",
    unpricedCount > 0 && `${formatCount(unpricedCount, "line")} with no price`,
  ].filter(Boolean);
  return h(
    "div.order-summary",
    h(
      "div.row",
      formatCount(lines.length, "line"),
      shortCount > 0 && renderBadge(`${shortCount} short`, "error"),
      lateCount > 0 && renderBadge(`${lateCount} late`, "warning"),
    ),
    unpricedCount < lines.length &&
      renderCaptionedText(
        ["Total ", h("strong", formatMoney(cents / 100))],
        exclusions.length > 0 && `without ${exclusions.join(" and ")}`,
      ),
  );
}

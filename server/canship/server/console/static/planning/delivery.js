// Delivery performance: the share of closed orders that shipped in full and on time.

import { createElement as h } from "../dom.js";
import {
  formatCount,
  formatDateParts,
  formatPercent,
  formatQuantity,
  joinParts,
} from "../format.js";
import { callGateway } from "../gateway/api.js";
import { loadNames } from "../gateway/directory.js";
import { formatMessage } from "../messages.js";
import { RISK_KIND_LABELS } from "../promises/enum-labels.js";
import { renderFilterBar } from "../widgets/filters.js";
import {
  renderCaptionedText,
  renderCustomerLink,
  renderDate,
  renderItemLabel,
  renderOrderLabel,
} from "../widgets/labels.js";
import { renderAsyncPanel, renderCard } from "../widgets/panel.js";
import { renderEmptyState } from "../widgets/states.js";
import { renderArrayTable } from "../widgets/table.js";

const OTHER_CAUSE_LABELS = { amended: "Changed on request", cancelled: "Cancelled in part" };
const formatCause = (cause, subject) =>
  joinParts(
    RISK_KIND_LABELS[`RISK_KIND_${cause.toUpperCase()}`] ?? OTHER_CAUSE_LABELS[cause] ?? cause,
    subject,
  );

// `idField` names the kind of id in a group's key, for `loadNames`.
const GROUPINGS = {
  month: {
    title: "Month",
    renderCell: ({ key }) => formatDateParts(`${key}-01`, { month: "long", year: "numeric" }),
  },
  customer: {
    title: "Customer",
    idField: "customer_id",
    renderCell: ({ key }) => renderCustomerLink(key),
  },
  sku: { title: "Item", idField: "sku", renderCell: ({ key }) => renderItemLabel(key) },
  cause: { title: "Cause", renderCell: ({ key, subject }) => formatCause(key, subject) },
};
const GROUP_COLUMNS = [
  {
    title: "Shipped",
    numeric: true,
    renderCell: ({ totals }) => formatQuantity(totals.shipped_count),
  },
  {
    title: "First date kept",
    renderCell: ({ totals }) => renderShare(totals, totals.kept_first_share),
  },
  {
    title: "Last date kept",
    renderCell: ({ totals }) => renderShare(totals, totals.kept_last_share),
  },
  { title: "Late", numeric: true, renderCell: ({ totals }) => formatQuantity(totals.late_count) },
  {
    title: "Mean days late",
    numeric: true,
    renderCell: ({ totals }) => totals.late_count > 0 && totals.mean_days_late.toFixed(1),
  },
];
const MISSED_COLUMNS = [
  { title: "Order", renderCell: (row) => renderOrderLabel(row.promise_id, row) },
  {
    title: "First promised",
    renderCell: ({ delivery }) => renderDate(delivery.first_promised_date),
  },
  { title: "Shipped", renderCell: ({ delivery }) => renderDate(delivery.shipped_on) },
  {
    title: "Days late",
    numeric: true,
    renderCell: ({ delivery }) => formatQuantity(delivery.days_late),
  },
  {
    title: "Cause",
    renderCell: ({ delivery: { cause, cause_subject, cause_message } }) =>
      renderCaptionedText(formatCause(cause, cause_subject), formatMessage(cause_message)),
  },
];

export function renderDeliveryView(filters) {
  const report = renderAsyncPanel(async (signal) => {
    const { by, from, to, customer, sku } = filters.values;
    const name = Object.hasOwn(GROUPINGS, by) ? by : "month";
    const group_by = `DELIVERY_GROUPING_${name.toUpperCase()}`;
    const request = { group_by, from_date: from, to_date: to, customer_id: customer, sku };
    const { totals, groups, missed_orders } = await callGateway(
      "Decision/GetDeliveryPerformance",
      request,
      signal,
    );
    const grouping = GROUPINGS[name];
    await loadNames(
      [missed_orders, groups.map(({ key }) => ({ [grouping.idField]: key }))],
      signal,
    );
    const uncounted = `Not counted: ${totals.cancelled_count} cancelled, and ${totals.unreported_count} closed with no ship date.`;
    if (!totals.shipped_count)
      return h(
        "section.card",
        renderEmptyState(
          "No shipped orders",
          `Orders count once the ERP closes them with a ship date. ${uncounted}`,
        ),
      );
    return h(
      "div.stack",
      h(
        "div.tiles",
        renderTile(
          "First date kept",
          formatPercent(totals.kept_first_share),
          `of ${formatCount(totals.shipped_count, "shipped order")}`,
        ),
        renderTile(
          "Last date kept",
          formatPercent(totals.kept_last_share),
          "after changes and new dates",
        ),
        renderTile(
          "Late",
          formatQuantity(totals.late_count),
          totals.late_count > 0 && `up to ${formatCount(totals.max_days_late, "day")}`,
        ),
      ),
      renderCard(
        `By ${grouping.title.toLowerCase()}`,
        null,
        renderArrayTable([grouping, ...GROUP_COLUMNS], groups, "groups"),
        h("p.footnote", uncounted),
      ),
      missed_orders.length > 0 &&
        renderCard(
          "Missed their first date",
          null,
          renderArrayTable(MISSED_COLUMNS, missed_orders, "missed"),
        ),
    );
  });
  filters.addEventListener("change", report.refreshContent);
  const options = Object.entries(GROUPINGS).map(([name, { title }]) => [
    name,
    `By ${title.toLowerCase()}`,
  ]);
  const filterBar = renderFilterBar(
    filters.renderSelect("by", "Grouping", options),
    filters.renderCustomerPicker("customer"),
    filters.renderItemPicker("sku"),
    filters.renderDate("from", "Shipped from"),
    filters.renderDate("to", "to"),
  );
  return [filterBar, report];
}

function renderTile(title, value, caption) {
  return h("div.tile", h("span", title), h("strong", value), caption && h("small", caption));
}

function renderShare({ shipped_count }, share) {
  return (
    shipped_count > 0 &&
    h("div.share.accent", formatPercent(share), h("div.bar", h("i", { "--ratio": share })))
  );
}

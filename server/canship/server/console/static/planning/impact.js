// The orders that gain or lose by a previewed change.

import { createElement as h } from "../dom.js";
import { formatCount, formatQuantity, joinParts } from "../format.js";
import { renderLateness, renderRiskSummary } from "../promises/risks.js";
import { renderOrderLabel } from "../widgets/labels.js";
import { renderNotice } from "../widgets/states.js";
import { renderArrayTable } from "../widgets/table.js";

const COLUMNS = [
  { title: "Order", renderCell: (row) => renderOrderLabel(row.promise_id, row.status) },
  { title: "Now", renderCell: (row) => renderLateness(row.old_risks, row.old_days_late) },
  { title: "Then", renderCell: (row) => renderLateness(row.risks, row.days_late) },
  { title: "Cause", renderCell: (row) => renderRiskSummary(row.risks) },
];

export function renderImpact({
  orders,
  delayed_count,
  improved_count,
  old_at_risk_count,
  at_risk_count,
}) {
  if (!orders.length) return renderNotice("success", "No order gains or loses.");
  const summary = joinParts(
    `${formatCount(delayed_count, "order")} delayed`,
    improved_count > 0 && `${formatQuantity(improved_count)} improved`,
    `at risk: ${formatQuantity(old_at_risk_count)} now, ${formatQuantity(at_risk_count)} then`,
    orders.length < delayed_count + improved_count &&
      `the first ${formatQuantity(orders.length)} are listed`,
  );
  return h(
    "div.stack",
    renderNotice(delayed_count ? "warning" : "success", summary),
    renderArrayTable(COLUMNS, orders),
  );
}

// The orders behind receipts, demand or load.

import { createElement as h } from "../dom.js";
import { renderBadge, renderDate, renderItemLink, renderOrderLabel } from "../widgets/labels.js";
import { renderArrayTable } from "../widgets/table.js";

/** An entry that is due before `today` is marked. `name` distinguishes the tables of one page. */
export function renderOrderEntries(entries, today, formatAmount, name) {
  const columns = [
    { title: "Order", renderCell: (entry) => renderOrderLabel(entry.promise_id, entry) },
    entries.some((entry) => entry.sku) && {
      title: "To make",
      renderCell: ({ sku }) => sku && renderItemLink(sku),
    },
    {
      title: "Due",
      renderCell: ({ date }) =>
        h("div", renderDate(date), date < today && [" ", renderBadge("Overdue", "error")]),
    },
    { title: "Amount", numeric: true, renderCell: (entry) => formatAmount(entry.quantity) },
  ];
  return renderArrayTable(columns.filter(Boolean), entries, name);
}

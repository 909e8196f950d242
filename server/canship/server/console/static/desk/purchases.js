import { formatCount, formatDate, joinParts } from "../format.js";
import { callAndLoadNames } from "../gateway/directory.js";
import { formatQuantityWithUnit, renderCaptionedText } from "../widgets/labels.js";
import { renderCard } from "../widgets/panel.js";
import { renderEmptyState } from "../widgets/states.js";
import { renderPagedTable } from "../widgets/table.js";
import { renderAddButton } from "./add-button.js";
import { renderItemButton } from "./item-dialog.js";

export function renderPurchasesCard(draft) {
  const list = renderPagedTable({
    fetchPage: async (page_token, signal) => {
      const request = { customer_id: draft.customerId, page_token, page_size: 8 };
      const reply = await callAndLoadNames("Directory/ListPurchases", request, signal);
      return { rows: reply.purchases, nextPageToken: reply.next_page_token };
    },
    className: "list.headless",
    getColumns: () => [
      {
        title: "Item",
        renderCell: ({ sku, usual_quantity, orders, last_ordered_on }) =>
          renderCaptionedText(
            renderItemButton(draft, sku),
            joinParts(
              `usually ${formatQuantityWithUnit(usual_quantity, sku)}`,
              formatCount(orders, "order"),
              `last ${formatDate(last_ordered_on)}`,
            ),
          ),
      },
      { numeric: true, renderCell: (row) => renderAddButton(draft, row.sku, row.usual_quantity) },
    ],
    renderEmptyTable: () =>
      renderEmptyState("No orders yet", "What this customer buys will be listed here."),
  });
  return renderCard("Usually buys", null, list);
}

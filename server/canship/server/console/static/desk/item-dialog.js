// A dialog with one item's availability and similar items.

import { createElement as h } from "../dom.js";
import { callAndLoadNames, itemDirectory } from "../gateway/directory.js";
import { renderAvailabilityPanel } from "../supply/availability.js";
import { openDialog } from "../widgets/dialog.js";
import { formatItemDetails, renderCaptionedText } from "../widgets/labels.js";
import { renderAsyncPanel } from "../widgets/panel.js";
import { renderEmptyState } from "../widgets/states.js";
import { renderTable } from "../widgets/table.js";
import { renderAddButton } from "./add-button.js";

/** Records a "click" event if `recommendation_id` is set, and a "view" event otherwise. */
export function renderItemButton(draft, sku, recommendation_id) {
  const handleClick = () => {
    draft.recordEvent(recommendation_id ? "click" : "view", sku, { recommendation_id });
    openDialog(
      itemDirectory.getName(sku),
      formatItemDetails(sku),
      renderAvailabilityPanel(sku, 30, { compact: true }),
      h("h3", "Similar items"),
      renderAsyncPanel((signal) => loadSimilarItems(draft, sku, signal)),
    );
  };
  const button = h("button.link", { onclick: handleClick }, itemDirectory.getName(sku));
  return [button, itemDirectory.getEntry(sku).name && h("span.sku", sku)];
}

async function loadSimilarItems(draft, sku, signal) {
  const request = { sku, k: 5, customer_id: draft.customerId };
  let reply;
  try {
    reply = await callAndLoadNames("Recommendation/ListSimilarItems", request, signal);
  } catch (error) {
    if (error.isRejection) return renderEmptyState("None yet", error.message);
    throw error;
  }
  if (!reply.items.length)
    return renderEmptyState("None yet", "The model has learned nothing of this item.");
  const columns = [
    {
      title: "Item",
      renderCell: (similarItem) =>
        renderCaptionedText(
          itemDirectory.getName(similarItem.sku),
          formatItemDetails(similarItem.sku),
        ),
    },
    { numeric: true, renderCell: (similarItem) => renderAddButton(draft, similarItem.sku) },
  ];
  return renderTable(columns, reply.items);
}

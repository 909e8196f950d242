import { createElement as h } from "../dom.js";
import { formatDate, formatMoney, formatProbability, joinParts } from "../format.js";
import { callAndLoadNames } from "../gateway/directory.js";
import { formatMessage } from "../messages.js";
import { formatQuantityWithUnit, renderCaptionedText } from "../widgets/labels.js";
import { renderAsyncPanel, renderCard } from "../widgets/panel.js";
import { renderEmptyState } from "../widgets/states.js";
import { renderTable } from "../widgets/table.js";
import { renderAddButton } from "./add-button.js";
import { renderItemButton } from "./item-dialog.js";

const RECOMMENDATION_COUNT = 6;
const MAX_EXCLUDED_SKUS = 1000;
const DEBOUNCE_MS = 200; // Merges an order change and its event into one refresh.
const ANSWERED_BY_LABELS = {
  ANSWERED_BY_MAIN_MODEL: "Ranked by this customer's order history.",
  ANSWERED_BY_COLD_START: "Ranked by this new customer's first lines.",
  ANSWERED_BY_PEERS: "Ranked by what sells in this customer's segment and region.",
  ANSWERED_BY_COUNTS: "Ranked by order counts.",
};
const FALLBACK_LABELS = {
  FALLBACK_UNKNOWN_CUSTOMER: "This customer has no history yet.",
  FALLBACK_NO_MODEL: "No model is live yet.",
};

export function renderRecommendationsCard(draft) {
  const onlyNewCheckbox = h("input", {
    type: "checkbox",
    onchange: () => linesPanel.refreshContent(),
  });
  const linesPanel = renderAsyncPanel(async (signal) => {
    const request = {
      customer_id: draft.customerId,
      k: RECOMMENDATION_COUNT,
      only_new: onlyNewCheckbox.checked,
      requested_date: draft.requested_date,
      // A held order is already reserved. Sending it as `order_lines` would net it twice.
      ...(draft.isOpen && !draft.amendedPromiseId
        ? { order_lines: draft.orderLines }
        : { excluded_skus: draft.lines.slice(0, MAX_EXCLUDED_SKUS).map((line) => line.sku) }),
    };
    return renderRecommendations(
      draft,
      await callAndLoadNames("Recommendation/Recommend", request, signal),
    );
  });
  const element = renderCard(
    "Suggested",
    h("label.checkbox", onlyNewCheckbox, "Never bought"),
    linesPanel,
  );
  draft.addChangeListener("order state", () => {
    const title = draft.isOpen && draft.lines.length ? "Goes with this order" : "Suggested";
    element.querySelector("h2").textContent = title;
  });
  let debounceTimer;
  for (const eventType of ["order", "state", "events-recorded"]) {
    draft.addEventListener(eventType, () => {
      clearTimeout(debounceTimer);
      debounceTimer = setTimeout(linesPanel.refreshContent, DEBOUNCE_MS);
    });
  }
  return element;
}

function renderRecommendations(draft, { items, recommendation_id, answered_by, fallbacks }) {
  if (!items.length) {
    const hint = draft.requested_date ? "Try a later date." : "Search the catalogue instead.";
    return renderEmptyState("Nothing more can be suggested and delivered in time", hint);
  }
  const columns = [
    {
      title: "Item",
      renderCell: (line) =>
        renderCaptionedText(renderItemButton(draft, line.sku, recommendation_id), [
          h("div.offer", formatOffer(line)),
          formatMessage(line.reason.sentence),
        ]),
    },
    {
      numeric: true,
      renderCell: (line) => renderAddButton(draft, line.sku, line.quantity, recommendation_id),
    },
  ];
  const notes = [
    ...fallbacks.map((code) => FALLBACK_LABELS[code]),
    ANSWERED_BY_LABELS[answered_by],
  ];
  return [
    renderTable(columns, items, "list.headless"),
    h("p.footnote", notes.filter(Boolean).join(" ")),
  ];
}

/** The quantity, value, probability and last delivery date of a recommended line. */
export function formatOffer({ sku, quantity, value, probability, promise }) {
  const shipment = promise.schedule.at(-1);
  const verb = shipment?.arrive_date ? "arrives" : "ships";
  return joinParts(
    formatQuantityWithUnit(quantity, sku) + (value && ` for ${formatMoney(value)}`),
    shipment && `${verb} ${formatDate(shipment.arrive_date || shipment.ship_date)}`,
    promise.schedule.length > 1 && `in ${promise.schedule.length} deliveries`,
    probability > 0 && `${formatProbability(probability)} likely`,
  );
}

// The sales work list: whom to call, and about what.

import { OrderDraft } from "../desk/draft.js";
import { formatOffer } from "../desk/recommendations.js";
import { createElement as h, replaceChildren } from "../dom.js";
import {
  formatCount,
  formatDate,
  formatProbability,
  formatWholeNumber,
  joinParts,
} from "../format.js";
import { callAndLoadNames, itemDirectory } from "../gateway/directory.js";
import { hasRows } from "../gateway/overview.js";
import { formatMessage } from "../messages.js";
import { renderPredictionBasis } from "../planning/prediction-basis.js";
import { buildHref, navigateToPage } from "../routes.js";
import { ListFilters, renderFilterBar } from "../widgets/filters.js";
import { renderBadge, renderCaptionedText, renderCustomerLink } from "../widgets/labels.js";
import { renderPageHeader } from "../widgets/panel.js";
import { renderTabs } from "../widgets/selection.js";
import { renderSetupGuide } from "../widgets/setup-guide.js";
import { renderEmptyState } from "../widgets/states.js";
import { renderPagedTable } from "../widgets/table.js";

const PAGE_SIZE = 10;
const VIEWS = [
  {
    name: "",
    title: "Likely to order",
    subtitle: "Customers by the value that they are expected to order.",
  },
  {
    name: "overdue",
    title: "Overdue",
    filter: "OPPORTUNITY_FILTER_OVERDUE",
    subtitle: "Regular customers who should have ordered by now.",
  },
  {
    name: "stopped",
    title: "Stopped buying",
    filter: "OPPORTUNITY_FILTER_STOPPED_BUYING",
    subtitle: "Customers who now leave out an item that they used to order.",
  },
];
const HORIZON_OPTIONS = [
  ["7", "Next 7 days"],
  ["", "Next 14 days"],
  ["28", "Next 28 days"],
];

export function renderSalesPage(parameters) {
  if (!hasRows("orders"))
    return [renderPageHeader("Sales"), renderSetupGuide("There is no order history yet")];
  const view = VIEWS.find(({ name }) => name === parameters.view) ?? VIEWS[0];
  const filters = new ListFilters(parameters);
  const [summary, footer] = [h("p.muted", { role: "status" }), h("div")];
  const list = renderPagedTable({
    filters,
    fetchPage: async (page_token, signal) => {
      const { days, customer: customer_id } = filters.values;
      const request = { filter: view.filter, days: days || undefined, customer_id, page_token };
      const reply = await callAndLoadNames(
        "Prediction/ListOpportunities",
        { ...request, page_size: PAGE_SIZE },
        signal,
      );
      const value = `${formatWholeNumber(reply.total_expected_value)} expected`;
      replaceChildren(summary, joinParts(formatCount(reply.total_count, "customer"), value));
      replaceChildren(footer, renderPredictionBasis(reply.basis));
      return { rows: reply.opportunities, nextPageToken: reply.next_page_token };
    },
    getColumns: () => [
      { title: "Customer", renderCell: renderCustomer },
      {
        title: "Will order",
        renderCell: ({ order_probability, likely_date }) =>
          h(
            "div.nowrap",
            renderCaptionedText(
              formatProbability(order_probability),
              likely_date && `about ${formatDate(likely_date)}`,
            ),
          ),
      },
      {
        title: "Expected",
        numeric: true,
        renderCell: (row) => formatWholeNumber(row.expected_value),
      },
      { title: "Offer", renderCell: renderOffer },
      {
        numeric: true,
        renderCell: (row) =>
          h(
            "button.add",
            {
              onclick: () => startOrder(row),
              "aria-label": `Start order: ${row.name || row.customer_id}`,
            },
            "Start order",
          ),
      },
    ],
    renderEmptyTable: () => renderEmptyState("No customer is on this list"),
  });
  const tabs = VIEWS.map((each) => [
    each.title,
    buildHref("sales", { view: each.name }),
    each === view,
  ]);
  return [
    renderPageHeader("Sales", view.subtitle, renderTabs("Lists", tabs)),
    h(
      "section.card",
      renderFilterBar(
        filters.renderCustomerPicker("customer"),
        filters.renderSelect("days", "Period", HORIZON_OPTIONS),
        summary,
      ),
      list,
      footer,
    ),
  ];
}

function renderCustomer({ customer_id, reason, overdue_days }) {
  const badge =
    overdue_days > 0 && renderBadge(`${formatCount(overdue_days, "day")} overdue`, "warning");
  return renderCaptionedText(
    [renderCustomerLink(customer_id), " ", badge],
    formatMessage(reason.sentence),
  );
}

function renderOffer({ lines, stopped_items }) {
  const stoppedNames = stopped_items.map(({ name, sku }) => name || sku);
  return h(
    "ul.offers",
    lines.map((line) =>
      h("li", itemDirectory.getName(line.sku), " ", h("small", formatOffer(line))),
    ),
    stoppedNames.length > 0 && h("li.stopped", `No longer buys: ${stoppedNames.join(", ")}`),
  );
}

/** Opens the desk with the offered lines. Lines that are already in the draft stay as they are. */
function startOrder({ customer_id, lines, recommendation_id }) {
  const draft = new OrderDraft(customer_id);
  if (draft.promise_id) draft.resetDraft(); // That promise stays on the customer's page.
  const additions = lines.map(({ sku, quantity }) => ({ sku, quantity, recommendation_id }));
  draft.addLines(additions.filter(({ sku }) => !draft.hasSku(sku)));
  navigateToPage("desk", { customer: customer_id });
}

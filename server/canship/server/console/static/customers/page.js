// One customer's holds and orders, whichever tab, browser or system entered them.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { customerDirectory } from "../gateway/directory.js";
import { renderEditActions } from "../promises/controls.js";
import { STATE_OPTIONS } from "../promises/enum-labels.js";
import { buildListRequest, fetchPromisePage, PROMISE_COLUMNS } from "../promises/promise-table.js";
import { buildHref, navigateToPage } from "../routes.js";
import { ListFilters, renderFilterBar } from "../widgets/filters.js";
import { formatCustomerDetails, renderOrderLabel } from "../widgets/labels.js";
import { renderAsyncPanel, renderCard, renderPageHeader } from "../widgets/panel.js";
import { startPolling } from "../widgets/polling.js";
import { renderCustomerSearch } from "../widgets/search-box.js";
import { renderEmptyState, renderNoMatchState } from "../widgets/states.js";
import { renderPagedTable } from "../widgets/table.js";

export function renderCustomerPage(parameters, signal) {
  const { id } = parameters;
  if (!id) return location.replace(buildHref("desk"));
  const orderCard = renderOrderList(parameters, signal);
  return renderAsyncPanel(async () => {
    await customerDirectory.loadEntries([id], signal);
    return [
      renderPageHeader(
        customerDirectory.getName(id),
        formatCustomerDetails(id),
        h("a.button.primary", { href: buildHref("desk", { customer: id }) }, "Order desk"),
        h("a.button", { href: buildHref("sales", { customer: id }) }, "What to offer"),
        h(
          "a.button",
          { href: buildHref("planning", { view: "delivery", customer: id }) },
          "Delivery record",
        ),
        renderCustomerSearch("Switch customer", (other) =>
          navigateToPage("customer", { id: other }),
        ),
      ),
      orderCard,
    ];
  });
}

function renderOrderList(parameters, pageSignal) {
  const filters = new ListFilters(parameters);
  const count = h("p.muted", { role: "status" });
  const fetchPage = (token, signal) =>
    fetchPromisePage(
      buildListRequest({ ...filters.values, customer: parameters.id }),
      token,
      signal,
    );
  const serializePage = ({ rows }) => JSON.stringify(rows.map(({ age_seconds, ...row }) => row));
  let renderedPage;
  const list = renderPagedTable({
    filters,
    fetchPage: async (token, signal) => {
      const page = await fetchPage(token, signal);
      if (token) return page;
      renderedPage = serializePage(page);
      replaceChildren(count, formatCount(page.total_count, "order"));
      return page;
    },
    getColumns: () => [
      {
        title: "Order",
        renderCell: (row) => renderOrderLabel(row.promise_id, { reference: row.status.reference }),
      },
      ...PROMISE_COLUMNS.slice(1),
      { renderCell: (row) => h("div.row.end", renderEditActions(row, list.refreshContent)) },
    ],
    renderEmptyTable: () =>
      filters.isActive ? renderNoMatchState() : renderEmptyState("No holds or orders yet"),
  });
  startPolling(async () => {
    if (serializePage(await fetchPage("", pageSignal)) !== renderedPage) list.refreshContent();
  }, pageSignal);
  const filterBar = renderFilterBar(
    filters.renderSearch("search", "Order number"),
    filters.renderItemPicker("sku"),
    filters.renderSelect("state", "State", STATE_OPTIONS),
    count,
  );
  return renderCard("Holds and orders", null, filterBar, list);
}

// The list of all promises, and of those that are not yet in the ERP.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { callGateway } from "../gateway/api.js";
import { buildHref } from "../routes.js";
import { ListFilters, renderFilterBar } from "../widgets/filters.js";
import { renderPageHeader } from "../widgets/panel.js";
import { renderTabs } from "../widgets/selection.js";
import { renderEmptyState, renderNoMatchState } from "../widgets/states.js";
import { renderPagedTable } from "../widgets/table.js";
import { STATE_OPTIONS } from "./enum-labels.js";
import { buildListRequest, fetchPromisePage, PROMISE_COLUMNS } from "./promise-table.js";

const VIEWS = [
  {
    name: "",
    title: "All",
    subtitle: "Every hold and confirmed order, newest first.",
    emptyMessage: ["No promises yet", "Hold an order at the order desk, and it appears here."],
  },
  {
    name: "not-in-erp",
    title: "Not yet in the ERP",
    filter: "PROMISE_FILTER_NOT_TAKEN_OVER",
    subtitle: "Confirmed here, and not yet reported in full by the ERP. Oldest first.",
    emptyMessage: ["Nothing is waiting", "The ERP has every confirmed order."],
  },
];
const PLANNING_VIEWS = ["at-risk", "to-place"];

export function renderPromiseListPage({ reference, ...parameters }) {
  if (PLANNING_VIEWS.includes(parameters.view))
    return location.replace(buildHref("planning", parameters));
  const view = VIEWS.find(({ name }) => name === parameters.view) ?? VIEWS[0];
  const filters = new ListFilters({ search: reference, ...parameters });
  const count = h("p.muted", { role: "status" });
  // Counting reads every promise, so the rows do not wait for it.
  const showCount = async (request, { rows, nextPageToken }, signal) => {
    count.replaceChildren();
    const countRequest = { ...request, page_size: 1, include_total: true };
    const reply = nextPageToken && (await callGateway("Promise/List", countRequest, signal));
    replaceChildren(count, formatCount(reply ? reply.total_count : rows.length, "order"));
  };
  const list = renderPagedTable({
    filters,
    fetchPage: async (token, signal) => {
      const request = { ...buildListRequest(filters.values), filter: view.filter };
      const page = await fetchPromisePage({ ...request, include_total: false }, token, signal);
      if (!token) showCount(request, page, signal).catch(() => {});
      return page;
    },
    getColumns: () => PROMISE_COLUMNS,
    renderEmptyTable: () =>
      filters.isActive ? renderNoMatchState() : renderEmptyState(...view.emptyMessage),
  });
  const tabs = VIEWS.map((each) => [
    each.title,
    buildHref("promises", { view: each.name }),
    each === view,
  ]);
  return [
    renderPageHeader("Promises", view.subtitle, renderTabs("Lists", tabs)),
    h(
      "section.card",
      renderFilterBar(
        filters.renderSearch("search", "Order number or customer"),
        filters.renderItemPicker("sku"),
        !view.filter && filters.renderSelect("state", "State", STATE_OPTIONS),
        filters.renderDate("from", "Ships from"),
        filters.renderDate("to", "to"),
        count,
      ),
      list,
    ),
  ];
}

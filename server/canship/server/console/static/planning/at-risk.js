// The orders at risk, with their counts by cause.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatCount, formatQuantity } from "../format.js";
import { isCallAllowed } from "../gateway/overview.js";
import { RISK_KIND_LABELS } from "../promises/enum-labels.js";
import { buildListRequest, fetchPromisePage } from "../promises/promise-table.js";
import { renderLateness, renderRiskSummary } from "../promises/risks.js";
import { renderFilterBar } from "../widgets/filters.js";
import { renderOrderLabel } from "../widgets/labels.js";
import { renderEmptyState, renderNoMatchState } from "../widgets/states.js";
import { renderPagedTable } from "../widgets/table.js";
import { MAX_PROPOSALS, openProposalDialog } from "./proposals.js";
import { renderWorkCenterFilter } from "./work-center-filter.js";

export function renderAtRiskView(filters) {
  const canRepromise = isCallAllowed("Repromise");
  const selectedIds = new Set();
  const [causeTiles, count] = [h("div.tiles"), h("p.muted", { role: "status" })];
  const buildRequest = () => ({
    ...buildListRequest(filters.values),
    filter: "PROMISE_FILTER_AT_RISK",
  });
  let totalCount = 0;

  const clearSelection = () => {
    selectedIds.clear();
    updateButton();
  };
  const handleApplied = () => {
    clearSelection();
    list.refreshContent();
  };
  // With a filter and no selection, the proposal covers what the filter selects.
  const proposeDates = () =>
    openProposalDialog(
      selectedIds.size ? [...selectedIds] : filters.isActive ? buildRequest() : [],
      handleApplied,
    );
  const proposeButton = h("button.primary", { onclick: proposeDates, hidden: true });
  function updateButton() {
    const scope = selectedIds.size ? `${selectedIds.size} selected` : "all";
    proposeButton.textContent = `Propose new dates for ${scope}`;
    proposeButton.hidden = !canRepromise || !totalCount;
  }
  const renderCheckbox = ({ promise_id, status }) =>
    h("input.selection", {
      type: "checkbox",
      checked: selectedIds.has(promise_id),
      "aria-label": `Select ${status.reference || promise_id}`,
      onchange: ({ target }) => {
        target.checked &&= selectedIds.size < MAX_PROPOSALS;
        selectedIds[target.checked ? "add" : "delete"](promise_id);
        updateButton();
      },
    });
  const renderProposeButton = ({ promise_id, status }) =>
    h(
      "button.add",
      {
        "aria-label": `New dates: ${status.reference || promise_id}`,
        onclick: () => openProposalDialog([promise_id], handleApplied),
      },
      "New dates",
    );

  filters.addEventListener("change", clearSelection);
  const list = renderPagedTable({
    filters,
    fetchPage: async (token, signal) => {
      const page = await fetchPromisePage(buildRequest(), token, signal);
      if (token) return page;
      totalCount = page.total_count;
      replaceChildren(count, `${formatCount(totalCount, "order")} at risk`);
      replaceChildren(causeTiles, renderCauseTiles(page.risk_totals, filters));
      updateButton();
      return page;
    },
    getColumns: () => [
      {
        title: "Order",
        renderCell: (row) =>
          h(
            "div.selectable",
            canRepromise && renderCheckbox(row),
            renderOrderLabel(row.promise_id, row.status),
          ),
      },
      { title: "Delay", renderCell: (row) => renderLateness(row.risks, row.days_late) },
      { title: "Cause", renderCell: (row) => renderRiskSummary(row.risks) },
      { numeric: true, renderCell: (row) => canRepromise && renderProposeButton(row) },
    ],
    renderEmptyTable: () =>
      filters.isActive
        ? renderNoMatchState()
        : renderEmptyState("Nothing is at risk", "Supply covers every open order."),
  });
  const filterBar = renderFilterBar(
    filters.renderSearch("search", "Order number or customer"),
    filters.renderItemPicker("sku"),
    renderWorkCenterFilter(filters),
    count,
    proposeButton,
  );
  return [causeTiles, h("section.card", filterBar, list)];
}

/** Each tile toggles the filter `cause`. The selected cause keeps its tile, even with no orders. */
function renderCauseTiles(totals, filters) {
  const { cause } = filters.values;
  const isMissing = cause in RISK_KIND_LABELS && !totals.some(({ kind }) => kind === cause);
  return [...totals, ...(isMissing ? [{ kind: cause, promise_count: 0 }] : [])].map(
    ({ kind, promise_count, max_days_late }) =>
      h(
        "button.tile",
        {
          "aria-pressed": String(kind === cause),
          onclick: () => filters.setValue("cause", kind === cause ? "" : kind),
        },
        h("span", RISK_KIND_LABELS[kind]),
        h("strong", formatQuantity(promise_count)),
        max_days_late > 0 && h("small", `up to ${formatCount(max_days_late, "day")} late`),
      ),
  );
}

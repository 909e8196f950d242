// The items and work centers that the demand forecast will exhaust.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatCount, formatWholeNumber, joinParts } from "../format.js";
import { callGateway } from "../gateway/api.js";
import { loadNames } from "../gateway/directory.js";
import { buildHref } from "../routes.js";
import { renderFilterBar } from "../widgets/filters.js";
import {
  formatQuantityWithUnit,
  renderBadge,
  renderCaptionedText,
  renderDate,
  renderItemLabel,
} from "../widgets/labels.js";
import { renderEmptyState, renderNoMatchState } from "../widgets/states.js";
import { renderPagedTable } from "../widgets/table.js";
import { renderPredictionBasis } from "./prediction-basis.js";

const PAGE_SIZE = 25;
const HORIZON_OPTIONS = [
  ["28", "Next 4 weeks"],
  ["", "Next 8 weeks"],
  ["91", "Next 13 weeks"],
];
const KIND_OPTIONS = [
  ["", "Any kind"],
  ["SHORTAGE_KIND_SKU", "Items sold"],
  ["SHORTAGE_KIND_COMPONENT", "Components"],
  ["SHORTAGE_KIND_WORK_CENTER", "Work centers"],
];

export function renderShortagesView(filters) {
  const [count, footer] = [h("p.muted", { role: "status" }), h("div")];
  // The gateway plans the whole forecast for a call, so its rows are searched and paged here.
  let forecast;
  const loadForecast = () => {
    const request = {
      days: filters.values.days || undefined,
      high_demand: Boolean(filters.values.high),
    };
    const key = JSON.stringify(request);
    if (forecast?.key !== key) forecast = { key, result: fetchShortages(request) };
    return forecast.result.catch((error) => {
      forecast = null;
      throw error;
    });
  };
  let firstDate;
  const list = renderPagedTable({
    filters,
    fetchPage: async (token, signal) => {
      const { shortages, basis } = await loadForecast();
      const matches = shortages.filter((row) => isMatch(row, filters.values));
      const end = Number(token) + PAGE_SIZE;
      const rows = await loadNames(matches.slice(Number(token), end), signal);
      if (signal.aborted) return { rows };
      firstDate = basis.first_date;
      replaceChildren(count, formatCount(matches.length, "shortage"));
      replaceChildren(footer, renderPredictionBasis(basis));
      return { rows, nextPageToken: end < matches.length ? String(end) : "" };
    },
    getColumns: () => [
      { title: "Runs short", renderCell: renderResource },
      { title: "Act by", renderCell: (row) => renderActByDate(row, firstDate) },
      { title: "Short from", renderCell: (row) => renderDate(row.short_date) },
      { title: "Missing", numeric: true, renderCell: formatMissingQuantity },
      {
        title: "Sales at stake",
        numeric: true,
        renderCell: ({ revenue_at_stake, late_revenue }) =>
          renderCaptionedText(
            formatWholeNumber(revenue_at_stake),
            late_revenue >= 0.5 && `${formatWholeNumber(late_revenue)} late anyway`,
          ),
      },
      { title: "Affects", renderCell: (row) => h("small", row.affected_skus.join(", ")) },
    ],
    renderEmptyTable: () =>
      filters.values.search || filters.values.kind
        ? renderNoMatchState()
        : renderEmptyState("Nothing runs short", "Stock and receipts cover the forecast."),
  });
  const filterBar = renderFilterBar(
    filters.renderSearch("search", "Item, work center or site"),
    filters.renderSelect("kind", "Kind", KIND_OPTIONS),
    filters.renderSelect("days", "Period", HORIZON_OPTIONS),
    filters.renderCheckbox("high", "If demand is high"),
    count,
  );
  return h("section.card", filterBar, list, footer);
}

async function fetchShortages(request) {
  const shortages = [];
  let reply;
  do {
    const paging = { page_size: 1000, page_token: reply?.next_page_token };
    reply = await callGateway("Prediction/ListShortages", { ...request, ...paging });
    shortages.push(...reply.shortages);
  } while (reply.next_page_token);
  return { shortages, basis: reply.basis };
}

function isMatch(row, { search = "", kind }) {
  const text = [row.sku, row.name, row.work_center, row.site, ...row.affected_skus]
    .join(" ")
    .toLowerCase();
  return (
    (!kind || row.kind === kind) &&
    search
      .toLowerCase()
      .split(" ")
      .every((word) => text.includes(word))
  );
}

function renderResource({ kind, sku, work_center, site }) {
  if (sku) return renderItemLabel(sku, site, kind === "SHORTAGE_KIND_COMPONENT" && "component");
  const link = h("a", { href: buildHref("work-centers", { work_center }) }, work_center);
  return renderCaptionedText(link, joinParts("work center", site));
}

function renderActByDate({ act_by }, today) {
  if (!act_by) return renderBadge("Cannot be reordered", "error");
  return h(
    "div.nowrap",
    renderDate(act_by),
    act_by < today && [" ", renderBadge("Expedite", "error")],
  );
}

function formatMissingQuantity({ sku, quantity }) {
  return sku
    ? formatQuantityWithUnit(Math.ceil(quantity), sku)
    : `${formatWholeNumber(quantity)} min`;
}

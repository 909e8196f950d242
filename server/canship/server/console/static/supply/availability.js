// One item's supply and demand by date, at each site.

import { createElement as h } from "../dom.js";
import { formatDate, formatQuantity } from "../format.js";
import { callAndLoadNames, itemDirectory } from "../gateway/directory.js";
import { hasRows } from "../gateway/overview.js";
import { buildHref, navigateToPage } from "../routes.js";
import { renderDirectoryPage } from "../widgets/directory-page.js";
import {
  formatItemDetails,
  formatQuantityWithUnit,
  renderItemLink,
  renderMetric,
} from "../widgets/labels.js";
import { renderAsyncPanel, renderCard, renderPageHeader } from "../widgets/panel.js";
import { renderItemSearch } from "../widgets/search-box.js";
import { renderTabs } from "../widgets/selection.js";
import { renderSetupGuide } from "../widgets/setup-guide.js";
import { renderEmptyState, renderNotice } from "../widgets/states.js";
import { renderTable } from "../widgets/table.js";
import { LEVEL_SERIES, MOVEMENT_SERIES, renderAvailabilityChart } from "./availability-chart.js";
import { renderOrderEntries } from "./order-entries.js";
import { renderSupplyAge } from "./supply-age.js";

const HORIZON_DAY_OPTIONS = [30, 60, 180];

export function renderAvailabilityPage({ sku, days }, signal) {
  if (!sku && !hasRows("items", "orders")) {
    return [renderPageHeader("Availability"), renderSetupGuide("There are no items yet")];
  }
  const openItem = (selectedSku) => navigateToPage("availability", { sku: selectedSku, days });
  if (!sku) return renderItemDirectory(openItem);
  const horizonDays = HORIZON_DAY_OPTIONS.find((dayCount) => dayCount === Number(days)) ?? 60;
  const horizonTabs = HORIZON_DAY_OPTIONS.map((dayCount) => [
    `${dayCount} days`,
    buildHref("availability", { sku, days: dayCount }),
    dayCount === horizonDays,
  ]);
  return renderAsyncPanel(async () => {
    await itemDirectory.loadEntries([sku], signal);
    return [
      renderPageHeader(
        itemDirectory.getName(sku),
        formatItemDetails(sku),
        renderTabs("Span", horizonTabs),
        renderItemSearch("Another item", openItem),
      ),
      renderAvailabilityPanel(sku, horizonDays),
    ];
  });
}

function renderItemDirectory(openItem) {
  return renderDirectoryPage({
    heading: "What is available, and when?",
    searchBox: renderItemSearch("Search items by name or SKU", openItem, { autofocus: true }),
    title: "Items",
    directory: itemDirectory,
    columns: [
      { title: "Name", renderCell: renderItemLink, renderMetric },
      { title: "SKU", renderCell: (sku) => sku },
      { title: "Category", renderCell: (sku) => itemDirectory.getEntry(sku).category },
    ],
  });
}

/** If `compact`, omits the tables of orders and of daily movements. */
export function renderAvailabilityPanel(sku, days, { compact = false } = {}) {
  return renderAsyncPanel(async (signal) => {
    const request = { sku, days, include_orders: true };
    const { sites, supply } = await callAndLoadNames("Promise/GetAvailability", request, signal);
    if (!supply.known)
      return compact ? renderSupplyAge(supply) : renderSetupGuide("There is no supply data yet");
    const activeSites = sites.filter(isSiteActive);
    const cards = activeSites.map((site) => {
      const metrics = [
        renderMetric("Available today", formatQuantityWithUnit(site.days[0].available, sku)),
        renderMetric("On hand", formatQuantityWithUnit(site.on_hand, sku)),
        renderMetric("Safety stock", formatQuantityWithUnit(site.safety_stock, sku)),
      ];
      const title = site.site || "Available to promise";
      return renderCard(
        title,
        metrics,
        renderDeficitNotice(sku, site),
        renderAvailabilityChart(site),
        !compact && [renderOrderLists(sku, site), renderMovementTable(site.days)],
      );
    });
    const emptyState = renderEmptyState(
      "No stock, receipts or demand",
      "It may still be bought or made to order.",
    );
    const inactiveSites = sites
      .filter((site) => !activeSites.includes(site))
      .map(({ site }) => site);
    return h(
      "div.stack",
      activeSites.length ? cards : h("section.card", emptyState),
      activeSites.length > 0 &&
        inactiveSites.length > 0 &&
        h("p.muted", `There is none at ${inactiveSites.join(", ")}.`),
      renderSupplyAge(supply),
    );
  });
}

const hasMovement = (day) => MOVEMENT_SERIES.some(({ field }) => Number(day[field]));

function isSiteActive({ on_hand, days, receipt_orders }) {
  return (
    Number(on_hand) ||
    receipt_orders.length ||
    days.some((day) => Number(day.balance) || hasMovement(day))
  );
}

function renderDeficitNotice(sku, { days, safety_stock }) {
  const negativeDays = days.filter((day) => day.balance < 0);
  if (!negativeDays.length) return null;
  const lowestDay = negativeDays.reduce((low, day) => (day.balance - low.balance < 0 ? day : low));
  const deficit = formatQuantityWithUnit(lowestDay.balance.slice(1), sku);
  const [first, lowest] = [negativeDays[0], lowestDay].map((day) => formatDate(day.date));
  return renderNotice(
    "error",
    `Supply falls short of demand${Number(safety_stock) ? " and safety stock" : ""} from ${first}, at worst by ${deficit} on ${lowest}.`,
  );
}

function renderOrderLists(sku, { site, days, receipt_orders, demand_orders }) {
  const formatAmount = (quantity) => formatQuantityWithUnit(quantity, sku);
  const renderList = (title, entries) =>
    entries.length > 0 &&
    h("div", h("h3", title), renderOrderEntries(entries, days[0].date, formatAmount, site + title));
  return h(
    "div.card-grid.order-lists",
    renderList("Receipts", receipt_orders),
    renderList("Demand", demand_orders),
  );
}

function renderMovementTable(days) {
  const movementDays = days.filter(hasMovement);
  if (!movementDays.length) return h("p.footnote", "Nothing comes in or goes out in these days.");
  const createColumnBuilder =
    (zeroText) =>
    ({ field, title }) => ({
      title,
      numeric: true,
      renderCell: (day) => (Number(day[field]) ? formatQuantity(day[field]) : zeroText),
    });
  const hasExpiry = days.some((day) => Number(day.expired));
  const columns = [
    { title: "Day", renderCell: (day) => h("span.nowrap", formatDate(day.date)) },
    ...MOVEMENT_SERIES.filter(({ field }) => field !== "expired" || hasExpiry).map(
      createColumnBuilder(""),
    ),
    ...LEVEL_SERIES.map(createColumnBuilder("0")),
  ];
  return h("details", h("summary", "Day by day"), renderTable(columns, movementDays, "list"));
}

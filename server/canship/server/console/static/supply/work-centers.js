// Heat map of work center load by date.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatDate, formatDateParts, formatWholeNumber, joinParts } from "../format.js";
import { callGateway } from "../gateway/api.js";
import { callAndLoadNames } from "../gateway/directory.js";
import { hasRows } from "../gateway/overview.js";
import { renderWorkCenterFilter } from "../planning/work-center-filter.js";
import { renderLegendEntry } from "../widgets/chart.js";
import { openDialog } from "../widgets/dialog.js";
import { ListFilters, renderFilterBar } from "../widgets/filters.js";
import { renderCaptionedText } from "../widgets/labels.js";
import { renderAsyncPanel, renderPageHeader } from "../widgets/panel.js";
import { renderSetupGuide } from "../widgets/setup-guide.js";
import { renderEmptyState, renderNotice } from "../widgets/states.js";
import { renderPagedTable } from "../widgets/table.js";
import { renderOrderEntries } from "./order-entries.js";
import { renderSupplyAge } from "./supply-age.js";

const WEEK_OPTIONS = [
  ["2", "2 weeks"],
  ["", "4 weeks"],
  ["8", "8 weeks"],
];
const ARROW_KEY_OFFSETS = {
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
};

let maxDays; // The length of the planning horizon.

export function renderWorkCentersPage(parameters) {
  if (!hasRows("work_centers")) {
    return [renderPageHeader("Work centers"), renderSetupGuide("There are no work centers yet")];
  }
  const filters = new ListFilters(parameters);
  const readout = h("p.readout", "Select a day to see its orders.");
  const footer = h("div");
  const getDayCount = () =>
    7 * ([2, 8].find((weeks) => weeks === Number(filters.values.weeks)) ?? 4);
  const getSkippedDays = () => Math.max(0, parseInt(filters.values.skip) || 0);
  const renderPagingButton = (label, sign) => {
    const turnPage = () =>
      button.ariaDisabled === "true" ||
      filters.setValue("skip", String(Math.max(0, getSkippedDays() + sign * getDayCount()) || ""));
    const button = h("button", { onclick: turnPage }, label);
    return button;
  };
  const [earlierButton, laterButton] = [
    renderPagingButton("Earlier", -1),
    renderPagingButton("Later", 1),
  ];
  const heatMap = renderPagedTable({
    className: "heat-map",
    filters,
    fetchPage: async (page_token, signal) => {
      const fetchLoad = (request) => callGateway("Promise/ListWorkCenterLoad", request, signal);
      maxDays ??= (await fetchLoad({ days: 1, page_size: 1 })).max_days;
      const skip_days = Math.min(getSkippedDays(), maxDays - 1);
      const days = Math.min(skip_days + getDayCount(), maxDays);
      const { work_center } = filters.values;
      const reply = await fetchLoad({ work_center, days, skip_days, page_token, page_size: 15 });
      [earlierButton.ariaDisabled, laterButton.ariaDisabled] = [!skip_days, days === maxDays];
      replaceChildren(footer, renderSupplyAge(reply.supply));
      const rows = reply.work_centers.map((row) => ({ ...row, skip_days }));
      return { rows, nextPageToken: reply.next_page_token };
    },
    getColumns: ([firstRow]) => [
      { renderCell: (row) => renderCaptionedText(row.work_center, row.site) },
      ...firstRow.days.map(({ date }, dayIndex) => ({
        title: renderDayHeading(date, dayIndex),
        renderCell: (row) => renderLoadCell(row, date, dayIndex, readout),
      })),
    ],
    renderEmptyTable: () =>
      renderEmptyState("No load is known", "It appears with the ERP's first stock report."),
  });
  heatMap.addEventListener("keydown", moveFocus);
  const legend = h(
    "div.legend",
    renderLegendEntry("open", "Booked in part"),
    renderLegendEntry("full-load", "Full"),
    renderLegendEntry("overload", "Overloaded"),
    renderLegendEntry("closed", "Closed"),
  );
  return [
    renderPageHeader(
      "Work centers",
      "The percentage of each day's minutes that is booked, with the overload of earlier days.",
    ),
    h(
      "section.card",
      renderFilterBar(
        renderWorkCenterFilter(filters),
        filters.renderSelect("weeks", "Span", WEEK_OPTIONS),
        earlierButton,
        laterButton,
        legend,
      ),
      heatMap,
      readout,
    ),
    footer,
  ];
}

function renderDayHeading(date, dayIndex) {
  const showsMonth = dayIndex === 0 || date.endsWith("-01");
  return [
    h("b", showsMonth ? formatDateParts(date, { month: "short" }) : "\u00a0"),
    h("span", formatDateParts(date, { weekday: "narrow" })),
    h("span", formatDateParts(date, { day: "numeric" })),
  ];
}

/** Returns the cell's class, and the share of the day's minutes that is booked. */
function classifyLoad(load) {
  const capacity = Number(load.capacity_minutes);
  const ownMinutes = Number(load.erp_minutes) + Number(load.promised_minutes);
  if (!capacity) return ownMinutes ? ["overload", Infinity] : ["closed", 0];
  if (ownMinutes > capacity) return ["overload", ownMinutes / capacity];
  const utilization = Math.min(1, (ownMinutes + Number(load.carried_minutes)) / capacity);
  return [utilization === 1 ? "full-load" : "open", utilization];
}

function formatLoad(load) {
  return joinParts(
    Number(load.capacity_minutes) ? `${formatWholeNumber(load.capacity_minutes)} min` : "closed",
    `ERP ${formatWholeNumber(load.erp_minutes)}`,
    `promised ${formatWholeNumber(load.promised_minutes)}`,
    Number(load.carried_minutes) > 0 && `carried over ${formatWholeNumber(load.carried_minutes)}`,
    `free ${formatWholeNumber(load.free_minutes)}`,
  );
}

/**
 * Finds the load by `date`: the horizon of a site in another time zone may be offset by one day.
 */
function renderLoadCell(row, date, dayIndex, readout) {
  const index = row.days.findIndex((day) => day.date === date);
  if (index < 0) return null;
  const description = joinParts(
    `${row.work_center}, ${formatDate(date)}`,
    formatLoad(row.days[index]),
  );
  const showDescription = () => replaceChildren(readout, description);
  const [loadClass, utilization] = classifyLoad(row.days[index]);
  const text = utilization > 0 && utilization < Infinity && String(Math.round(100 * utilization));
  return h(
    `button.load.${loadClass}`,
    {
      "--ratio": Math.min(1, utilization),
      tabindex: dayIndex && index ? -1 : 0,
      "aria-label": joinParts(text && `${text}%`, description),
      onfocus: showDescription,
      onpointerenter: showDescription,
      onclick: () => openLoadDialog(row, date, row.skip_days + index),
    },
    utilization === Infinity ? "!" : text,
  );
}

/** If overload is carried into the day, the orders of the days that caused it are listed too. */
function openLoadDialog({ work_center, site }, date, dayOffset) {
  const content = renderAsyncPanel(async (signal) => {
    const fetchLoad = async (fields) => {
      const request = { work_center, site, days: dayOffset + 1, ...fields };
      return (await callAndLoadNames("Promise/ListWorkCenterLoad", request, signal))
        .work_centers[0];
    };
    const { days } = await fetchLoad();
    const skip_days = days.findLastIndex((day) => !Number(day.carried_minutes));
    const { orders } = await fetchLoad({ skip_days, include_orders: true });
    const carryNotice = `Work from ${formatDate(days[skip_days].date)} on is not finished by this day, so its orders are listed too.`;
    return h(
      "div.stack",
      h("p", formatLoad(days.at(-1))),
      skip_days < dayOffset && renderNotice("warning", carryNotice),
      orders.length
        ? renderOrderEntries(orders, days[0].date, (minutes) => `${formatWholeNumber(minutes)} min`)
        : renderEmptyState("No order is booked on this day"),
    );
  });
  openDialog(`${work_center}, ${formatDate(date)}`, site, content);
}

function moveFocus(event) {
  const cell = event.target.closest("td");
  if (!cell || !ARROW_KEY_OFFSETS[event.key]) return;
  event.preventDefault();
  const [rowOffset, columnOffset] = ARROW_KEY_OFFSETS[event.key];
  const row = cell.closest("table").rows[cell.parentElement.rowIndex + rowOffset];
  row?.cells[cell.cellIndex + columnOffset]?.querySelector(".load")?.focus();
}

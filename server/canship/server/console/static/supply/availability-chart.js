// Two plots with a shared date axis: inventory levels above, supply and demand below.

import { createElement as h, createSvgElement, replaceChildren } from "../dom.js";
import {
  formatCompactNumber,
  formatDate,
  formatDateParts,
  formatQuantity,
  joinParts,
} from "../format.js";
import {
  computeTicks,
  createLinearScale,
  renderLegendEntry,
  renderResponsiveChart,
} from "../widgets/chart.js";

export const LEVEL_SERIES = [
  { field: "balance", title: "Balance" },
  { field: "available", title: "Available" },
];
export const MOVEMENT_SERIES = [
  { field: "receipts", title: "Receipts", sign: 1 },
  { field: "planned", title: "Planned", sign: 1 },
  { field: "demand", title: "Demand", sign: -1 },
  { field: "confirmed", title: "Confirmed", sign: -1 },
  { field: "held", title: "Held", sign: -1 },
  { field: "expired", title: "Expired", sign: -1 },
];

// In pixels. A range is [bottom, top].
const AXIS_WIDTH = 44;
const LEVEL_Y_RANGE = [140, 8];
const MOVEMENT_Y_RANGE = [252, 184];
const DATE_AXIS_HEIGHT = 24;
const DATE_LABEL_WIDTH = 72;
const MAX_NAMED_ORDERS = 4;

export function renderAvailabilityChart(site) {
  const { days } = site;
  const readout = h("div.legend", { "aria-live": "polite" });
  const orderReadout = h("p.readout.day-orders");
  const movementSeries = MOVEMENT_SERIES.filter(({ field }) =>
    days.some((day) => Number(day[field])),
  );
  const [bottom] = movementSeries.length ? MOVEMENT_Y_RANGE : LEVEL_Y_RANGE;
  const height = bottom + DATE_AXIS_HEIGHT;
  let selectedIndex = 0;

  const chart = renderResponsiveChart((width) => {
    const scaleX = createLinearScale([0, days.length], [AXIS_WIDTH, width]);
    const cursor = createSvgElement("rect.cursor", {
      width: scaleX(1) - scaleX(0),
      y: 0,
      height: bottom,
    });
    const selectDay = (index) => {
      selectedIndex = Math.max(0, Math.min(days.length - 1, index));
      cursor.setAttribute("x", scaleX(selectedIndex));
      replaceChildren(readout, renderDayValues(days[selectedIndex], movementSeries));
      replaceChildren(orderReadout, formatDayOrders(site, selectedIndex));
    };
    const handlePointerEvent = (event) => {
      const offset = event.clientX - chart.getBoundingClientRect().left;
      selectDay(Math.floor((offset - AXIS_WIDTH) / (scaleX(1) - scaleX(0))));
    };
    selectDay(selectedIndex);
    const attributes = {
      width,
      height,
      tabindex: 0,
      role: "img",
      "aria-label": "Availability by day. The arrow keys move through the days.",
      onpointermove: handlePointerEvent,
      onpointerdown: handlePointerEvent,
      onkeydown: ({ key }) =>
        selectDay(selectedIndex + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0)),
    };
    return createSvgElement(
      "svg",
      attributes,
      cursor,
      renderLevelPlot(days, scaleX),
      movementSeries.length > 0 && renderMovementPlot(days, scaleX),
      renderDateAxis(days, scaleX, height - 4),
    );
  });
  return h("div.availability", readout, chart, orderReadout);
}

/** The numbers of the orders that are due on a day. Today also has the overdue ones. */
function formatDayOrders({ days, receipt_orders, demand_orders }, dayIndex) {
  const { date } = days[dayIndex];
  const formatOrders = (title, entries) => {
    const names = entries
      .filter((entry) => entry.date === date || (!dayIndex && entry.date < date))
      .map((entry) => {
        const name = entry.reference || entry.promise_id || "no number";
        return `${name} (${formatQuantity(entry.quantity)}${entry.date < date ? ", overdue" : ""})`;
      });
    const suffix = names.length > MAX_NAMED_ORDERS ? ", and more" : "";
    return names.length > 0 && `${title}: ${names.slice(0, MAX_NAMED_ORDERS).join(", ")}${suffix}`;
  };
  return joinParts(formatOrders("In", receipt_orders), formatOrders("Out", demand_orders));
}

function renderDayValues(day, movementSeries) {
  return [
    h("strong.readout-day", formatDate(day.date)),
    [...LEVEL_SERIES.toReversed(), ...movementSeries].map(({ field, title }) =>
      renderLegendEntry(field, title, h("b", formatQuantity(day[field]))),
    ),
  ];
}

function buildValueAxis(values, stepCount, yRange, right) {
  const ticks = computeTicks(values, stepCount);
  const scaleY = createLinearScale([ticks[0], ticks.at(-1)], yRange);
  const gridLines = ticks.map((tick) => [
    createSvgElement(tick ? "line.grid" : "line.zero", {
      x1: AXIS_WIDTH,
      x2: right,
      y1: scaleY(tick),
      y2: scaleY(tick),
    }),
    createSvgElement(
      "text.tick",
      { x: AXIS_WIDTH - 8, y: scaleY(tick) + 4, "text-anchor": "end" },
      formatCompactNumber(tick),
    ),
  ]);
  return { scaleY, gridLines };
}

function renderLevelPlot(days, scaleX) {
  const values = LEVEL_SERIES.flatMap(({ field }) => days.map((day) => Number(day[field])));
  const { scaleY, gridLines } = buildValueAxis(values, 4, LEVEL_Y_RANGE, scaleX(days.length));
  const buildStepPath = (field, limit = Infinity) =>
    days
      .map(
        (day, index) =>
          `${scaleX(index)},${scaleY(Math.min(limit, day[field]))} H${scaleX(index + 1)}`,
      )
      .join(" L");
  return [
    gridLines,
    createSvgElement("path.area.available", {
      d: `M${buildStepPath("available")} V${scaleY(0)} H${AXIS_WIDTH} Z`,
    }),
    values.some((value) => value < 0) &&
      createSvgElement("path.deficit", {
        d: `M${buildStepPath("balance", 0)} V${scaleY(0)} H${AXIS_WIDTH} Z`,
      }),
    createSvgElement("path.level.balance", { d: `M${buildStepPath("balance")}` }),
    createSvgElement("path.level.available", { d: `M${buildStepPath("available")}` }),
  ];
}

function renderMovementPlot(days, scaleX) {
  const bars = days.flatMap((day, index) => {
    const stackOffsets = { [1]: 0, [-1]: 0 };
    return MOVEMENT_SERIES.filter(({ field }) => Number(day[field])).map(({ field, sign }) => {
      const from = stackOffsets[sign];
      stackOffsets[sign] += sign * Number(day[field]);
      return { field, index, from, to: stackOffsets[sign] };
    });
  });
  const { scaleY, gridLines } = buildValueAxis(
    bars.map((bar) => bar.to),
    2,
    MOVEMENT_Y_RANGE,
    scaleX(days.length),
  );
  const dayWidth = scaleX(1) - scaleX(0);
  const width = Math.min(16, dayWidth * 0.8);
  const shapes = bars.map(({ field, index, from, to }) =>
    createSvgElement(`rect.movement.${field}`, {
      x: scaleX(index) + (dayWidth - width) / 2,
      y: Math.min(scaleY(from), scaleY(to)),
      width,
      height: Math.max(2, Math.abs(scaleY(from) - scaleY(to))),
    }),
  );
  const caption = createSvgElement(
    "text.tick",
    { x: AXIS_WIDTH + 4, y: MOVEMENT_Y_RANGE[1] - 8 },
    "In and out",
  );
  return [caption, gridLines, shapes];
}

function renderDateAxis(days, scaleX, y) {
  const labelInterval = 7 * Math.ceil(DATE_LABEL_WIDTH / (scaleX(7) - scaleX(0)));
  return days.map(
    ({ date }, index) =>
      index % labelInterval === 0 &&
      scaleX(index) + DATE_LABEL_WIDTH / 2 < scaleX(days.length) &&
      createSvgElement(
        "text.tick",
        { x: scaleX(index), y },
        formatDateParts(date, { day: "numeric", month: "short" }),
      ),
  );
}

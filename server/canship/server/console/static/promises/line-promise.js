// The answer for one line: its shipments and its shortage.

import { sumDecimals } from "../decimal.js";
import { createElement as h } from "../dom.js";
import { formatCount, formatDate } from "../format.js";
import { formatMessage } from "../messages.js";
import { formatQuantityWithUnit, renderBadge } from "../widgets/labels.js";

const getDeliveryDate = ({ ship_date, arrive_date }) => arrive_date || ship_date;
const countDaysLate = (shipment, requestedDate) =>
  requestedDate && (Date.parse(getDeliveryDate(shipment)) - Date.parse(requestedDate)) / 86_400_000;

export const isLineShort = (line) => Number(line.unmet_quantity) > 0;
export const isLineLate = (line, requestedDate) =>
  line.schedule.some((shipment) => countDaysLate(shipment, requestedDate) > 0);
export const sumScheduledQuantity = ({ schedule }) =>
  sumDecimals(...schedule.map((shipment) => shipment.quantity));

/** What a write sends as `accepted`, so that the gateway books these schedules or nothing. */
export function buildAcceptedLines(lines) {
  return lines.map(({ sku, schedule }) => ({
    sku,
    schedule: schedule.map(({ sources, ...shipment }) => shipment),
  }));
}

export function renderLinePromise(line, requestedDate) {
  if (line.supply_unknown) return h("p.muted", "No date: there is no supply data.");
  const shipments = line.schedule.map((shipment) => {
    const daysLate = countDaysLate(shipment, requestedDate);
    return h(
      daysLate > 0 ? "p.shipment.warning" : "p.shipment.success",
      h("b", formatQuantityWithUnit(shipment.quantity, line.sku)),
      h(
        "span",
        listDatePhrases(shipment).map((text, index) => [index > 0 && ", ", h("span.nowrap", text)]),
        daysLate > 0 && [" ", renderBadge(`${formatCount(daysLate, "day")} late`, "warning")],
      ),
    );
  });
  return [shipments, renderShortage(line)];
}

function listDatePhrases({ ship_date, arrive_date, site }) {
  return [
    arrive_date && `arrives ${formatDate(arrive_date)}`,
    `ships ${formatDate(ship_date)}${site ? ` from ${site}` : ""}`,
  ].filter(Boolean);
}

export const formatShipmentDates = (shipment) => listDatePhrases(shipment).join(", ");

/** The schedule and the shortage of `line` as one phrase. */
export function formatLinePromise(line) {
  const shipments = line.schedule.map(
    (each) => `${formatQuantityWithUnit(each.quantity, line.sku)} ${formatShipmentDates(each)}`,
  );
  const shortage =
    isLineShort(line) && `${formatQuantityWithUnit(line.unmet_quantity, line.sku)} short`;
  return [...shipments, shortage].filter(Boolean).join("; ") || "no date";
}

export function renderShortage(line) {
  if (!isLineShort(line)) return null;
  const { sku, unmet_quantity, backorder_quantity, constraint } = line;
  const availableQuantity = constraint?.available_quantity;
  return h(
    "p.shortage",
    h("b", `${formatQuantityWithUnit(unmet_quantity, sku)} short.`),
    " ",
    backorder_quantity && `${formatQuantityWithUnit(backorder_quantity, sku)} on backorder. `,
    availableQuantity
      ? `The line must ship whole, and ${formatQuantityWithUnit(availableQuantity, sku)} could be had.`
      : formatMessage(constraint?.message),
  );
}

// The columns and the requests that the lists of promises share.

import { createElement as h } from "../dom.js";
import { formatCount, formatDuration, joinParts } from "../format.js";
import { callGateway } from "../gateway/api.js";
import { itemDirectory, loadNames } from "../gateway/directory.js";
import {
  formatQuantityWithUnit,
  renderBadge,
  renderCaptionedText,
  renderDate,
  renderOrderLabel,
} from "../widgets/labels.js";
import { isFromErp, renderStateBadge } from "./enum-labels.js";
import { renderLateness } from "./risks.js";

const PAGE_SIZE = 25;

export const PROMISE_COLUMNS = [
  { title: "Order", renderCell: (row) => renderOrderLabel(row.promise_id, row.status) },
  { title: "Lines", renderCell: renderLineSummary },
  { title: "First ships", renderCell: renderFirstShipDate },
  { title: "State", renderCell: renderPromiseStatus },
];

/** `values` are the filters in a list's URL. */
export function buildListRequest(values) {
  return {
    search: values.search,
    reference: values.reference,
    state: values.state || undefined,
    customer_id: values.customer,
    sku: values.sku,
    work_center: values.work_center,
    supply_order_id: values.supply_order,
    from_ship_date: values.from,
    to_ship_date: values.to,
    risk_kind: values.cause || undefined,
  };
}

/** The first page is counted, unless `request` sets `include_total`. */
export async function fetchPromisePage(request, page_token, signal) {
  const paging = { page_token, page_size: PAGE_SIZE, include_total: !page_token };
  const reply = await callGateway("Promise/List", { ...paging, ...request }, signal);
  // A row names only its first line.
  await loadNames(
    reply.promises.map(({ status, lines, risks }) => [status, lines[0], risks]),
    signal,
  );
  return { ...reply, rows: reply.promises, nextPageToken: reply.next_page_token };
}

function renderLineSummary({ lines: [firstLine, ...otherLines] }) {
  if (!firstLine) return null;
  const { sku, quantity } = firstLine;
  return renderCaptionedText(
    `${formatQuantityWithUnit(quantity, sku)} × ${itemDirectory.getName(sku)}`,
    joinParts(sku, otherLines.length > 0 && formatCount(otherLines.length, "more line")),
  );
}

function renderPromiseStatus({ status, risks, days_late, age_seconds }) {
  const badges = [
    renderStateBadge(status),
    isFromErp(status) && [" ", renderBadge("ERP")],
    risks.length > 0 && [" ", renderLateness(risks, days_late)],
  ];
  return h("div.nowrap", renderCaptionedText(badges, `${formatDuration(age_seconds)} old`));
}

function renderFirstShipDate({ lines }) {
  return renderDate(lines.flatMap((line) => line.schedule.map((each) => each.ship_date)).sort()[0]);
}

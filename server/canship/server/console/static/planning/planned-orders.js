// The purchases, work orders and transfers that the ERP has yet to place.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatCount, formatDate, formatQuantity } from "../format.js";
import { callAndLoadNames, itemDirectory } from "../gateway/directory.js";
import { isFromErp, SOURCE_KIND_LABELS } from "../promises/enum-labels.js";
import { downloadSpreadsheet } from "../spreadsheet.js";
import { renderActionButton } from "../widgets/action-button.js";
import { renderFilterBar } from "../widgets/filters.js";
import {
  formatQuantityWithUnit,
  renderBadge,
  renderCaptionedText,
  renderItemLabel,
  renderOrderLabel,
} from "../widgets/labels.js";
import { renderEmptyState, renderNoMatchState } from "../widgets/states.js";
import { renderPagedTable } from "../widgets/table.js";
import { renderWorkCenterFilter } from "./work-center-filter.js";

const PAGE_SIZE = 25;
const DOWNLOAD_PAGE_SIZE = 1000;
const KIND_OPTIONS = [
  ["", "Any kind"],
  ...["PURCHASE", "PRODUCTION", "TRANSFER", "SUBCONTRACT"].map((name) => [
    `SOURCE_KIND_${name}`,
    SOURCE_KIND_LABELS[`SOURCE_KIND_${name}`],
  ]),
];

export const PLANNED_ORDER_COLUMNS = [
  { title: "Item", renderCell: ({ order }) => renderItemLabel(order.sku, order.site) },
  {
    title: "Kind",
    renderCell: ({ order }) => renderBadge(SOURCE_KIND_LABELS[order.kind], "accent"),
  },
  {
    title: "Quantity",
    numeric: true,
    renderCell: ({ order }) => formatQuantityWithUnit(order.quantity, order.sku),
  },
  {
    title: "Place by",
    renderCell: ({ order }) =>
      h(
        "div.nowrap",
        renderCaptionedText(formatDate(order.start_date), `ready ${formatDate(order.ready_date)}`),
      ),
  },
];
const NEEDED_COLUMN = {
  title: "Needed",
  numeric: true,
  renderCell: (row) => formatQuantityWithUnit(row.needed_quantity, row.order.sku),
};
const DEMAND_COLUMN = {
  title: "For",
  renderCell: (row) => [
    renderOrderLabel(row.promise_id, row),
    isFromErp(row) && h("small", "ERP demand"),
  ],
};
const COUNT_COLUMN = {
  title: "Orders",
  numeric: true,
  renderCell: (row) => formatQuantity(row.order_count),
};

export function renderPlannedOrdersView(filters) {
  const count = h("p.muted", { role: "status" });
  const fetchPage = (values, paging, signal) => {
    const { sku, work_center, kind, held, sum } = values;
    const request = {
      sku,
      work_center,
      kind: kind || undefined,
      include_held: Boolean(held),
      sum_by_sku: Boolean(sum),
    };
    return callAndLoadNames("Promise/ListPlannedOrders", { ...request, ...paging }, signal);
  };
  const list = renderPagedTable({
    filters,
    fetchPage: async (page_token, signal) => {
      const reply = await fetchPage(filters.values, { page_token, page_size: PAGE_SIZE }, signal);
      replaceChildren(count, formatCount(reply.total_count, filters.values.sum ? "item" : "order"));
      return { rows: reply.orders, nextPageToken: reply.next_page_token };
    },
    getColumns: () => [
      ...PLANNED_ORDER_COLUMNS,
      NEEDED_COLUMN,
      filters.values.sum ? COUNT_COLUMN : DEMAND_COLUMN,
    ],
    renderEmptyTable: () =>
      filters.isActive
        ? renderNoMatchState()
        : renderEmptyState(
            "Nothing to place",
            "Stock and the ERP's receipts cover every confirmed order.",
          ),
  });

  async function downloadOrders() {
    const [values, rows] = [{ ...filters.values }, []];
    let page_token = "";
    do {
      const reply = await fetchPage(values, { page_token, page_size: DOWNLOAD_PAGE_SIZE });
      rows.push(...reply.orders);
      page_token = reply.next_page_token;
    } while (page_token);
    downloadSpreadsheet("orders-to-place", buildSheetColumns(values.sum), rows);
  }
  const card = h("section.card");
  card.append(
    renderFilterBar(
      filters.renderItemPicker("sku"),
      filters.renderSelect("kind", "Kind", KIND_OPTIONS),
      renderWorkCenterFilter(filters),
      filters.renderCheckbox("held", "Include holds"),
      filters.renderCheckbox("sum", "Sum by item"),
      count,
      renderActionButton("Download", card, downloadOrders),
    ),
    list,
  );
  return card;
}

function buildSheetColumns(isSummed) {
  return [
    ["SKU", ({ order }) => order.sku],
    ["Name", ({ order }) => itemDirectory.getEntry(order.sku).name],
    ["Site", ({ order }) => order.site],
    ["Kind", ({ order }) => SOURCE_KIND_LABELS[order.kind]],
    ["Quantity", ({ order }) => order.quantity, "number"],
    ["Needed", (row) => row.needed_quantity, "number"],
    ["Unit", ({ order }) => itemDirectory.getEntry(order.sku).unit],
    ["Place by", ({ order }) => order.start_date, "date"],
    ["Ready", ({ order }) => order.ready_date, "date"],
    isSummed
      ? ["Orders", (row) => row.order_count, "number"]
      : ["For", (row) => row.reference || row.promise_id],
  ];
}

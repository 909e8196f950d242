import { createElement as h, replaceChildren } from "../dom.js";
import { getViewState } from "../view-state.js";
import { renderActionButton } from "./action-button.js";
import { renderAsyncPanel } from "./panel.js";

const ARRAY_PAGE_SIZE = 25;

/** Each element of `columns` is `{ title, renderCell(row), numeric }`. */
export function renderTable(columns, rows, className = "list.stacked") {
  const headerCells = columns.map(({ title, numeric }) =>
    h(title ? "th" : "td", { scope: title && "col", class: numeric && "number" }, title),
  );
  return h(
    "div.scroll-container",
    h(
      `table.${className}`,
      h("thead", h("tr", headerCells)),
      h("tbody", renderTableRows(columns, rows)),
    ),
  );
}

function renderTableRows(columns, rows) {
  return rows.map((row) =>
    h(
      "tr",
      columns.map(({ title, renderCell, numeric }) =>
        h(
          "td",
          { class: numeric && "number", "data-label": typeof title === "string" && title },
          renderCell(row),
        ),
      ),
    ),
  );
}

/** A table of `rows` that renders them one page at a time. */
export function renderArrayTable(columns, rows, name = "array") {
  const fetchPage = async (token) => {
    const end = Number(token) + ARRAY_PAGE_SIZE;
    return { rows: rows.slice(Number(token), end), nextPageToken: end < rows.length ? end : "" };
  };
  return renderPagedTable({
    fetchPage,
    getColumns: () => columns,
    renderEmptyTable: () => null,
    name,
  });
}

/**
 * A table that loads the first page, and further pages on request. `fetchPage(token, signal)`
 * resolves to `{ rows, nextPageToken }`, and `getColumns(rows)` receives the loaded rows. A change
 * of `filters` returns it to the first page. `name` distinguishes the tables of one page.
 */
export function renderPagedTable(options) {
  const { fetchPage, getColumns, renderEmptyTable, className, filters, name = "" } = options;
  const { pageCounts } = getViewState();
  const panel = renderAsyncPanel(async (signal) => {
    const rows = [];
    let nextPageToken = "";
    const fetchNextPage = async () => {
      const page = await fetchPage(nextPageToken, signal);
      nextPageToken = page.nextPageToken;
      return page.rows;
    };
    let pageCount = 0;
    do rows.push(...(await fetchNextPage()));
    while (++pageCount < pageCounts[name] && nextPageToken);
    if (!rows.length && !nextPageToken) return renderEmptyTable();
    const columns = getColumns(rows);
    const element = renderTable(columns, rows, className);
    const footer = h("div.pagination");
    const loadMoreButton = renderActionButton("Show more", footer, async () => {
      element.querySelector("tbody").append(...renderTableRows(columns, await fetchNextPage()));
      pageCounts[name] = ++pageCount;
      if (!nextPageToken) replaceChildren(footer);
    });
    return [element, nextPageToken && replaceChildren(footer, loadMoreButton)];
  });
  filters?.addEventListener("change", () => {
    pageCounts[name] = 1;
    panel.refreshContent();
  });
  return panel;
}

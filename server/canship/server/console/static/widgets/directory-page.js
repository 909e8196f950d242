import { createElement as h } from "../dom.js";
import { renderCard } from "./panel.js";
import { renderEmptyState } from "./states.js";
import { renderPagedTable } from "./table.js";

/** A page for selecting a customer or an item: `searchBox` above a paged table of `directory`. */
export function renderDirectoryPage({ heading, searchBox, title, directory, columns }) {
  const list = renderPagedTable({
    fetchPage: async (page_token, signal) => {
      const { ids, nextPageToken } = await directory.searchEntries(
        { page_token, page_size: 10 },
        signal,
      );
      return { rows: ids, nextPageToken };
    },
    getColumns: () => columns,
    renderEmptyTable: () =>
      renderEmptyState("None yet", "They come from the imported orders and master data."),
  });
  return h("div.directory-page", h("h1", heading), searchBox, renderCard(title, null, list));
}

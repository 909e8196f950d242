// Scatter plot of the item embeddings. The MAX_COLOR_COUNT largest categories each have a color.

import { createElement as h, createSvgElement, replaceChildren } from "../dom.js";
import { formatCount, joinParts } from "../format.js";
import { callGateway } from "../gateway/api.js";
import { buildHref } from "../routes.js";
import { createLinearScale, renderLegendEntry, renderResponsiveChart } from "../widgets/chart.js";
import { renderAsyncPanel, renderCard } from "../widgets/panel.js";
import { renderEmptyState } from "../widgets/states.js";

const HEIGHT_PX = 460;
const MARGIN_PX = 16;
const MAX_COLOR_COUNT = 9;

export function renderItemMapCard(version) {
  const mapPanel = renderAsyncPanel(async (signal) => {
    const { items } = await callGateway("Model/GetItemMap", { version }, signal);
    return items.length ? renderItemMap(items) : renderEmptyState("Too few items to draw a map");
  });
  return renderCard("Map of items", null, mapPanel);
}

function renderItemMap(items) {
  const categories = [...Map.groupBy(items, (item) => item.category)]
    .filter(([name]) => name)
    .sort(([, leftItems], [, rightItems]) => rightItems.length - leftItems.length)
    .slice(0, MAX_COLOR_COUNT)
    .map(([name]) => name);
  const getColorClass = (item) => `category-${categories.indexOf(item.category) + 1}`;
  const readout = h(
    "p.readout",
    `${formatCount(items.length, "best seller")}. Those ordered together lie close.`,
  );
  const showItemDetails = ({ sku, name, category }) =>
    replaceChildren(
      readout,
      h("a", { href: buildHref("availability", { sku }) }, name || sku),
      " ",
      joinParts(name && sku, category),
    );
  const points = items.map((item, rank) =>
    createSvgElement(
      `circle.point.${getColorClass(item)}`,
      { r: 8 - 4 * Math.sqrt(rank / items.length), onpointerenter: () => showItemDetails(item) },
      createSvgElement("title", item.name || item.sku),
    ),
  );
  const chart = renderResponsiveChart((width) => {
    const [scaleX, scaleY] = [width, HEIGHT_PX].map((size) =>
      createLinearScale([0, 1], [MARGIN_PX, size - MARGIN_PX]),
    );
    items.forEach((item, rank) => {
      points[rank].setAttribute("cx", scaleX(item.x));
      points[rank].setAttribute("cy", scaleY(item.y));
    });
    return createSvgElement(
      "svg",
      { width, height: HEIGHT_PX, role: "img", "aria-label": "Map of items" },
      points,
    );
  });

  function handleSearchInput({ target: { value } }) {
    const matchesQuery = ({ sku, name, category }) =>
      `${sku} ${name} ${category}`.toLowerCase().includes(value.trim().toLowerCase());
    items.forEach((item, rank) => points[rank].classList.toggle("dimmed", !matchesQuery(item)));
    const firstMatch = items.find(matchesQuery);
    if (firstMatch) showItemDetails(firstMatch);
    else replaceChildren(readout, "No item on the map matches.");
  }
  const label = "Find on the map";
  const searchInput = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: handleSearchInput,
  });
  const legend = h(
    "div.legend",
    categories.map((category) => renderLegendEntry(getColorClass({ category }), category)),
    items.some((item) => !categories.includes(item.category)) &&
      renderLegendEntry("category-0", "Other"),
  );
  return h(
    "div.stack",
    h("div.row.space-between", readout, h("div.search", searchInput)),
    chart,
    legend,
  );
}

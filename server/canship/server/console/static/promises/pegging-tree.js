// The pegging of a line as a tree: shipments, their sources, and the sources' requirements.

import { createElement as h } from "../dom.js";
import { formatDate, formatQuantity, joinParts } from "../format.js";
import { itemDirectory } from "../gateway/directory.js";
import { formatQuantityWithUnit, renderBadge, renderItemLink } from "../widgets/labels.js";
import { SOURCE_KIND_LABELS } from "./enum-labels.js";
import { formatShipmentDates, renderShortage } from "./line-promise.js";

const EXPANDED_BOM_DEPTH = 2; // BOM levels that are initially expanded.

export function renderPeggingTree(line) {
  const shipments = line.schedule.map((shipment) =>
    renderTreeNode(
      [h("b", formatQuantityWithUnit(shipment.quantity, line.sku)), formatShipmentDates(shipment)],
      shipment.sources.map((source) => renderSource(source, line.sku, 1)),
    ),
  );
  const label = [
    h("strong", renderItemLink(line.sku)),
    formatQuantityWithUnit(line.quantity, line.sku),
    h("span.sku", line.sku),
  ];
  return renderTreeNode(label, [
    ...shipments,
    renderShortage(line) && h("li", renderShortage(line)),
  ]);
}

function renderTreeNode(label, children = [], isExpanded = true) {
  const parts = label.filter(Boolean).map((part) => h("span", part));
  if (!children.some(Boolean)) return h("li", h("div.node", parts));
  // A link inside a summary is not reachable by a screen reader, so such a node cannot collapse.
  if (parts.some((part) => part.querySelector("a")))
    return h("li", h("div.node", parts), h("ul", children));
  return h("li", h("details", { open: isExpanded }, h("summary.node", parts), h("ul", children)));
}

const renderMutedText = (...parts) => joinParts(...parts) && h("span.muted", joinParts(...parts));

function renderSource(source, sku, depth) {
  const order = source.planned_order;
  const label = [
    renderBadge(SOURCE_KIND_LABELS[source.kind], order ? "accent" : "neutral"),
    formatQuantityWithUnit(source.quantity, sku),
  ];
  if (!order) {
    return renderTreeNode([
      ...label,
      renderMutedText(source.reference, source.date && `due ${formatDate(source.date)}`),
    ]);
  }
  const details = renderMutedText(
    source.replaces_stock && "replaces the stock that goes out first",
    order.quantity !== source.quantity && `of a lot of ${formatQuantity(order.quantity)}`,
    `start ${formatDate(order.start_date)}`,
    `ready ${formatDate(order.ready_date)}`,
    order.waits_for_sku && `waits for ${itemDirectory.getName(order.waits_for_sku)}`,
  );
  const requirements = [
    ...order.components.map((component) => renderComponent(component, order, depth)),
    ...order.operations.map(renderOperation),
  ];
  return renderTreeNode([...label, details], requirements, depth <= EXPANDED_BOM_DEPTH);
}

function renderComponent({ sku, site, quantity: requiredQuantity, date, sources }, order, depth) {
  const label = [
    renderItemLink(sku),
    formatQuantityWithUnit(requiredQuantity, sku),
    renderMutedText(site !== order.site && `from ${site}`, `needed ${formatDate(date)}`),
  ];
  // A component covered only by stock gets a badge instead of a child node.
  if (sources.length === 1 && sources[0].kind === "SOURCE_KIND_STOCK") {
    return renderTreeNode([...label, renderBadge("In stock", "success")]);
  }
  return renderTreeNode(
    label,
    sources.map((source) => renderSource(source, sku, depth + 1)),
  );
}

function renderOperation({ step, work_center, date, minutes }) {
  return renderTreeNode([
    renderBadge(`Step ${step}`),
    work_center,
    renderMutedText(`${formatQuantity(minutes)} min`, formatDate(date)),
  ]);
}

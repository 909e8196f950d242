// Shared labels and links for items, customers and promises.

import { createElement as h } from "../dom.js";
import { formatDate, formatQuantity, joinParts } from "../format.js";
import { customerDirectory, itemDirectory } from "../gateway/directory.js";
import { buildHref } from "../routes.js";

export function renderBadge(text, variant = "neutral") {
  return h(`span.badge.${variant}`, text);
}

export function renderCaptionedText(content, caption) {
  return h("div.captioned-text", h("span", content), caption && h("small", caption));
}

export function formatItemDetails(sku) {
  const { name, category, sellable } = itemDirectory.getEntry(sku);
  return joinParts(name && sku, category, sellable === false && "not for sale");
}

export function formatCustomerDetails(id) {
  const { name, segment, region } = customerDirectory.getEntry(id);
  return joinParts(name && id, segment, region);
}

export function renderItemLink(sku) {
  return h("a", { href: buildHref("availability", { sku }) }, itemDirectory.getName(sku));
}

export function renderCustomerLink(id) {
  if (!id) return h("span.muted", "No customer");
  return h("a", { href: buildHref("customer", { id }) }, customerDirectory.getName(id));
}

export function renderPromiseLink(id, text = id) {
  return h("a", { href: buildHref("promise", { id }) }, text);
}

/** The order's ERP number or id, as a link if it has a promise, above its customer. */
export function renderOrderLabel(promiseId, { reference, customer_id }) {
  const text = h("span.nowrap", reference || promiseId || "No number");
  return renderCaptionedText(
    promiseId ? renderPromiseLink(promiseId, text) : text,
    customer_id && customerDirectory.getName(customer_id),
  );
}

export function renderItemLabel(sku, ...details) {
  const { name } = itemDirectory.getEntry(sku);
  return renderCaptionedText(renderItemLink(sku), joinParts(name && sku, ...details));
}

export function renderDate(date) {
  return date && h("span.nowrap", formatDate(date));
}

export function renderMetric(name, value) {
  return h("div.metric", h("small", name), h("strong", value));
}

/** Formats `value` with the base unit of `sku`. */
export function formatQuantityWithUnit(value, sku) {
  return `${formatQuantity(value)} ${itemDirectory.getEntry(sku).unit ?? ""}`.trim();
}

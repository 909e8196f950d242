// Rewords the gateway's messages, which address programmers, for salespeople and planners.

import { formatDate, formatTimestamp } from "./format.js";

// Each is applied, in order, to the text outside quoted ids.
const REWORDINGS = [
  [/\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)/g, (text) => formatTimestamp(text)],
  [/(?<![\w-])\d{4}-\d\d-\d\d(?![\w-])/g, (text) => (Date.parse(text) ? formatDate(text) : text)],
  [/ (Import a new one|Request an earlier date), or raise the setting \w+\./, " $1."],
  [/ Round it, or set divisible to true in items\./, ""],
  [/ Check the id, or add it to the items table\./, ""],
  [/ (Repromise or release it|Check the order again|Pass the reference|List the promises).*/, ""],
  [/ in requested_date/, ""],
  [/\b(quantity|requested_date|days): /, ""],
  [/\bInsufficient supply of (SKU )?/g, "There is not enough "],
  [/\bInsufficient capacity of work center /g, "There is not enough time on "],
  [/procurement is not set/g, "it is neither bought, made nor transferred"],
  [/differ from those in accepted\. Read them again/, "have changed since they were shown"],
  [/since proposal_id was issued\. Request a new proposal/, "since these dates were proposed"],
  [/customer_id is not set|set customer_id/g, "no customer is named"],
  [/is not in the customers table/g, "is not in the customer master"],
  [/in the customers table/g, "in the customer master"],
  [/which the capacity table reduces/g, "which downtime reduces"],
  [/multiples of pack_size/g, "packs of"],
  [/has an unmet quantity/g, "is short"],
  [/would be unmet/g, "would be short"],
  [/(has no|need a) supply snapshot/g, "$1 stock report"],
  [/\bThe supply snapshot\b/g, "The stock report"],
  [/\breference\b(?= \0| cannot)/g, "ERP order number"],
  [/\bSKU (?=\0)/g, ""],
];
const FIELD_LABELS = {
  lead_time_days: "the lead time",
  handling_days: "handling time",
  transit_days: "the transit time",
  queue_days: "the queue time",
  from_site: "the supplying site",
  min_lot: "the minimum lot",
  max_lot: "the maximum lot",
  lot_multiple: "the lot multiple",
  supply_order_id: "order number",
  requested_date: "the requested date",
  from_ship_date: "the first date",
  to_ship_date: "the last date",
  from_date: "the first date",
  to_date: "the last date",
  from_day: "the first date",
  to_day: "the last date",
  minutes_per_day: "minutes a day",
};
const FIELD_PATTERN = new RegExp(`\\b(${Object.keys(FIELD_LABELS).join("|")})\\b`, "g");
const QUOTED_ID_PATTERN = /(?<!\w)(?:'([^']*)'|"([^"]*)")(?!\w)/g;
const PROCUREMENT_LABELS = { buy: "bought", make: "made", transfer: "transferred" };

/** Quoted ids lose their quotes, and are otherwise unchanged. */
export function formatMessage(message = "") {
  const ids = [];
  let text = message
    .replace(/procurement is '(buy|make|transfer)'/g, (_, k) => `it is ${PROCUREMENT_LABELS[k]},`)
    .replace(QUOTED_ID_PATTERN, (_, single, double) => `\0${ids.push(single ?? double) - 1}\0`);
  for (const [pattern, replacement] of REWORDINGS) text = text.replace(pattern, replacement);
  return text
    .replace(FIELD_PATTERN, (name) => FIELD_LABELS[name])
    .replace(/(^|\. )([a-z])/g, (_, prefix, letter) => prefix + letter.toUpperCase())
    .replace(/\0(\d+)\0/g, (_, index) => ids[index]);
}

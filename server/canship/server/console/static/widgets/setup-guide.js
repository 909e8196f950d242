// Import instructions, shown by a page that has no data.

import { createElement as h } from "../dom.js";
import { hasRows } from "../gateway/overview.js";
import { renderBadge } from "./labels.js";

const SETUP_STEPS = [
  {
    title: "Order history",
    description:
      "Suggestions are learned from it. Columns: order_id, customer_id, sku, quantity, ordered_at.",
    tables: ["orders"],
    command: "canship import orders.csv",
  },
  {
    title: "Items and customers",
    description: "Names, units, pack sizes and lead times.",
    tables: ["items", "customers"],
    command: "canship import items.csv customers.csv",
  },
  {
    title: "Supply",
    description: "Stock, open receipts and open demand, as one snapshot. Delivery dates need it.",
    tables: ["stock", "receipts", "demand"],
    command: "canship import stock.csv receipts.csv demand.csv",
  },
  {
    title: "Production",
    description: "For what you make: bills of materials, routings and machine time.",
    tables: ["work_centers"],
    command: "canship import bom.csv routings.csv work_centers.csv",
  },
];

export function renderSetupGuide(title) {
  const steps = SETUP_STEPS.map((step) =>
    h(
      "li",
      h(
        "div.row",
        h("strong", step.title),
        hasRows(...step.tables) && renderBadge("Imported", "success"),
      ),
      h("p.muted", step.description),
      h("code", step.command),
    ),
  );
  return h(
    "section.card.setup-guide",
    h("h2", title),
    h("p", "Import your ERP's exports, as CSV, Excel or Parquet, then reload this page."),
    h("ol", steps),
    h(
      "p.muted",
      "To look around first, serve a made-up plant from another folder: ",
      h("code", "canship sample tables && canship import tables && canship train"),
    ),
  );
}

// The planner's pages, as views of `#/planning`.

import { createElement as h } from "../dom.js";
import { buildHref } from "../routes.js";
import { ListFilters } from "../widgets/filters.js";
import { renderPageHeader } from "../widgets/panel.js";
import { renderTabs } from "../widgets/selection.js";
import { renderAtRiskView } from "./at-risk.js";
import { renderDeliveryView } from "./delivery.js";
import { renderPlannedOrdersView } from "./planned-orders.js";
import { renderShortagesView } from "./shortages.js";
import { renderSimulationView } from "./simulation.js";

const VIEWS = [
  {
    name: "at-risk",
    title: "At risk",
    subtitle: "Orders that may not ship as promised. The first to lose comes first.",
    renderView: renderAtRiskView,
  },
  {
    name: "to-place",
    title: "Orders to place",
    subtitle: "The work orders, purchases and transfers that open orders need.",
    renderView: renderPlannedOrdersView,
  },
  {
    name: "shortages",
    title: "Shortages",
    subtitle: "What the forecast will exhaust, by the last day to act.",
    renderView: renderShortagesView,
  },
  {
    name: "what-if",
    title: "What if",
    subtitle: "Which orders a change would delay. Nothing is stored.",
    renderView: renderSimulationView,
  },
  {
    name: "delivery",
    title: "Delivery performance",
    subtitle: "The closed orders that shipped in full and on time.",
    renderView: renderDeliveryView,
  },
];

export function renderPlanningPage(parameters) {
  const view = VIEWS.find(({ name }) => name === parameters.view) ?? VIEWS[0];
  const tabs = VIEWS.map((each) => [
    each.title,
    buildHref("planning", { view: each.name }),
    each === view,
  ]);
  return [
    renderPageHeader("Planning", view.subtitle, renderTabs("Views", tabs)),
    h("div.stack", view.renderView(new ListFilters(parameters))),
  ];
}

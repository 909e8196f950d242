// A form of hypothetical changes, and the orders that they would delay.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatCount, formatDate, joinParts } from "../format.js";
import { callGateway } from "../gateway/api.js";
import { callAndLoadNames } from "../gateway/directory.js";
import { hasRows, isCallAllowed } from "../gateway/overview.js";
import { renderAsyncPanel, renderCard } from "../widgets/panel.js";
import { renderItemSearch } from "../widgets/search-box.js";
import { renderSelect } from "../widgets/selection.js";
import { renderEmptyState, renderNotice } from "../widgets/states.js";
import { renderImpact } from "./impact.js";
import { fetchWorkCenters } from "./work-center-filter.js";

const CAPACITY_COLUMNS = ["work_center", "site", "from_day", "to_day", "minutes_per_day"];

// For each kind of change: its form, its description, and its part of a SimulateChanges request.
const CHANGE_KINDS = {
  delay: {
    title: "A delivery is late",
    renderFields: () => [
      renderField("Purchase or work order", "supply_order_id"),
      renderField("Days late", "days", { type: "number", min: -365, max: 365, value: 7 }),
    ],
    formatChange: ({ supply_order_id, days }) =>
      `${supply_order_id} is ${formatCount(Math.abs(days), "day")} ${days < 0 ? "early" : "late"}`,
    buildRequest: (delays) => ({ delays }),
  },
  scrap: {
    title: "Stock is lost",
    renderFields: renderScrapFields,
    formatChange: ({ sku, quantity, site }) => joinParts(`${quantity} of ${sku} is lost`, site),
    buildRequest: (rows) => ({
      movement: { stock: rows.map((row) => ({ ...row, quantity: `-${row.quantity}` })) },
    }),
  },
  downtime: {
    title: "A work center is down",
    renderFields: renderDowntimeFields,
    formatChange: ({ resource, from_day, to_day, minutes_per_day }) =>
      `${joinParts(...resource.split("\n"))} has ${minutes_per_day} min a day, ${formatDate(from_day)} to ${formatDate(to_day)}`,
    buildRequest: (changes) => {
      const rows = changes.map(({ resource, from_day, to_day, minutes_per_day }) => ({
        cells: [...resource.split("\n"), from_day, to_day, minutes_per_day],
      }));
      return { master_data: { tables: [{ table: "capacity", columns: CAPACITY_COLUMNS, rows }] } };
    },
  },
};

/** The changes are the URL parameter `changes`, so that a scenario can be shared. */
export function renderSimulationView(filters) {
  if (!isCallAllowed("SimulateChanges"))
    return renderNotice("neutral", "This token cannot run simulations.");
  const getChanges = () => parseChanges(filters.values.changes);
  const setChanges = (changes) =>
    filters.setValue("changes", changes.length ? JSON.stringify(changes) : "");
  const forms = Object.entries(CHANGE_KINDS)
    .filter(([kind]) => kind !== "downtime" || hasRows("work_centers"))
    .map(([kind, { title, renderFields }]) => {
      const handleSubmit = (event) => {
        event.preventDefault();
        setChanges([...getChanges(), [kind, Object.fromEntries(new FormData(event.target))]]);
      };
      const form = h(
        "form.stack",
        { onsubmit: handleSubmit },
        h("div.form-fields", renderFields()),
        h("button", "Simulate"),
      );
      return renderCard(title, null, form);
    });
  const chips = h("div.row");
  const result = renderAsyncPanel(async (signal) => {
    const changes = getChanges();
    replaceChildren(
      chips,
      changes.map(([kind, fields], index) => {
        const text = CHANGE_KINDS[kind].formatChange(fields);
        const onclick = () => setChanges(changes.toSpliced(index, 1));
        return h("button.chip", { onclick, "aria-label": `Remove: ${text}` }, text, " ×");
      }),
    );
    if (!changes.length)
      return renderEmptyState(
        "No changes yet",
        "Add one or more above. They are planned together.",
      );
    const parts = [...Map.groupBy(changes, ([kind]) => kind)].map(([kind, group]) =>
      CHANGE_KINDS[kind].buildRequest(group.map(([, fields]) => fields)),
    );
    const { impact } = await callAndLoadNames(
      "Decision/SimulateChanges",
      Object.assign({}, ...parts),
      signal,
    );
    return renderImpact(impact);
  });
  filters.addEventListener("change", result.refreshContent);
  return [
    h("div.card-grid", forms),
    renderCard("Effect on open orders", null, h("div.stack", chips, result)),
  ];
}

/** Returns `[kind, fields]` pairs, or none if the URL was edited into something else. */
function parseChanges(text) {
  try {
    const changes = JSON.parse(text);
    changes.forEach(([kind, fields]) => CHANGE_KINDS[kind].formatChange(fields));
    return changes;
  } catch {
    return [];
  }
}

function renderField(label, name, attributes) {
  return h(
    "label.field",
    label,
    h("input", { name, required: true, autocomplete: "off", ...attributes }),
  );
}

function renderScrapFields() {
  const siteField = h("label.field", { hidden: true });
  const showSites = async () => {
    const request = { sku: input.value.trim(), days: 1 };
    const { sites } = await callGateway("Promise/GetAvailability", request).catch(() => ({
      sites: [],
    }));
    const options = sites
      .toSorted((a, b) => b.on_hand - a.on_hand)
      .map(({ site, on_hand }) => [site, `${site}: ${on_hand} on hand`]);
    replaceChildren(siteField, "Site", renderSelect(options, null, { name: "site" }));
    siteField.hidden = sites.length < 2;
  };
  const selectItem = (sku) => {
    input.value = sku;
    quantityField.querySelector("input").focus();
    showSites();
  };
  const searchBox = renderItemSearch("Item", selectItem, {
    name: "sku",
    required: true,
    onchange: showSites,
  });
  const input = searchBox.querySelector("input");
  const quantityField = renderField("Quantity lost", "quantity", {
    inputmode: "decimal",
    pattern: "\\d+(\\.\\d+)?",
  });
  return [h("div.wide", searchBox), quantityField, siteField];
}

function renderDowntimeFields() {
  const select = h("select", { name: "resource", required: true });
  fetchWorkCenters().then((workCenters) => {
    const options = workCenters.map(({ work_center, site }) =>
      h("option", { value: `${work_center}\n${site}` }, joinParts(work_center, site)),
    );
    replaceChildren(select, options);
  }, console.warn);
  return [
    h("label.field", "Work center", select),
    renderField("Minutes a day", "minutes_per_day", { type: "number", min: 0, value: 0 }),
    renderField("From", "from_day", { type: "date", max: "9999-12-31" }),
    renderField("Through", "to_day", { type: "date", max: "9999-12-31" }),
  ];
}

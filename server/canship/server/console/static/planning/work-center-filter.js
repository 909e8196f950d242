import { createElement as h } from "../dom.js";
import { callGateway } from "../gateway/api.js";
import { hasRows } from "../gateway/overview.js";

let loadedWorkCenters;

/** Returns each work center once for each of its sites. They are read once for each page load. */
export async function fetchWorkCenters() {
  if (loadedWorkCenters?.length) return loadedWorkCenters;
  const workCenters = [];
  let page_token = "";
  do {
    const request = { days: 1, page_size: 1000, page_token };
    const reply = await callGateway("Promise/ListWorkCenterLoad", request);
    workCenters.push(...reply.work_centers);
    page_token = reply.next_page_token;
  } while (page_token);
  return (loadedWorkCenters = workCenters);
}

/** A select for the filter `work_center`. Its options are added when they have loaded. */
export function renderWorkCenterFilter(filters) {
  if (!hasRows("work_centers")) return null;
  const selected = filters.values.work_center;
  const options = [["", "Any work center"], selected && [selected, selected]].filter(Boolean);
  const select = filters.renderSelect("work_center", "Work center", options);
  fetchWorkCenters().then((workCenters) => {
    const names = new Set(workCenters.map((each) => each.work_center));
    names.delete(selected);
    select.append(...[...names].map((name) => h("option", { value: name }, name)));
  }, console.warn);
  return select;
}

import { createElement as h } from "../dom.js";

/** Navigation links. Each element of `tabs` is `[label, href, isCurrent]`. */
export function renderTabs(label, tabs) {
  return h(
    "nav.tabs",
    { "aria-label": label },
    tabs.map(([text, href, isCurrent]) =>
      h("a", { href, "aria-current": isCurrent && "true" }, text),
    ),
  );
}

/** Each element of `options` is `[value, label]`. */
export function renderSelect(options, selectedValue, attributes) {
  return h(
    "select",
    attributes,
    options.map(([value, label]) =>
      h("option", { value, selected: value === selectedValue }, label),
    ),
  );
}

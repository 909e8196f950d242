// The filter controls of a list. Their values are the parameters of the page's URL.

import { createElement as h, replaceChildren } from "../dom.js";
import { replaceParameters } from "../routes.js";
import { renderCustomerSearch, renderItemSearch } from "./search-box.js";
import { renderSelect } from "./selection.js";

const DEBOUNCE_MS = 60;

/** Dispatches "change" when one of `values` changes. */
export class ListFilters extends EventTarget {
  constructor(parameters) {
    super();
    this.values = { ...parameters };
  }

  setValue(name, value) {
    if ((this.values[name] ?? "") === value) return;
    this.values[name] = value;
    replaceParameters(this.values);
    this.dispatchEvent(new Event("change"));
  }

  /** Whether any parameter narrows the list. `view` and `id` select the list itself. */
  get isActive() {
    const { view, id, ...others } = this.values;
    return Object.values(others).some(Boolean);
  }

  renderSearch(name, label) {
    let timer;
    const input = h("input", {
      type: "search",
      value: this.values[name],
      maxlength: 200,
      placeholder: label,
      "aria-label": label,
      oninput: () => {
        clearTimeout(timer);
        const applyValue = () => input.isConnected && this.setValue(name, input.value.trim());
        timer = setTimeout(applyValue, DEBOUNCE_MS);
      },
    });
    return h("div.search", input);
  }

  /** Each element of `options` is `[value, label]`. */
  renderSelect(name, label, options) {
    const isOption = options.some(([value]) => value === this.values[name]);
    return renderSelect(options, isOption ? this.values[name] : "", {
      "aria-label": label,
      onchange: ({ target }) => this.setValue(name, target.value),
    });
  }

  renderDate(name, label) {
    const input = h("input", {
      type: "date",
      max: "9999-12-31",
      value: this.values[name],
      onchange: () => this.setValue(name, input.value),
    });
    return h("label.inline-field", label, input);
  }

  renderCheckbox(name, label) {
    const input = h("input", {
      type: "checkbox",
      checked: Boolean(this.values[name]),
      onchange: () => this.setValue(name, input.checked ? "yes" : ""),
    });
    return h("label.checkbox", input, label);
  }

  renderItemPicker(name) {
    return this.#renderPicker(name, "Item", renderItemSearch);
  }

  renderCustomerPicker(name) {
    return this.#renderPicker(name, "Customer", renderCustomerSearch);
  }

  #renderPicker(name, label, renderSearchBox) {
    const element = h("div.picker");
    const selectValue = (value) => {
      this.setValue(name, value);
      showValue();
    };
    const showValue = () => {
      const text = `${label}: ${this.values[name]}`;
      const clearAttributes = { "aria-label": `Clear ${text}`, onclick: () => selectValue("") };
      return replaceChildren(
        element,
        this.values[name]
          ? h("button.chip", clearAttributes, text, " ×")
          : renderSearchBox(label, selectValue),
      );
    };
    return showValue();
  }
}

export function renderFilterBar(...controls) {
  return h("div.filter-bar", { role: "search" }, controls);
}

// A combobox over a gateway directory. It requests MAX_MATCHES entries, debounced by DEBOUNCE_MS.

import { createElement as h, replaceChildren } from "../dom.js";
import { createSignalFactory } from "../gateway/api.js";
import { customerDirectory, itemDirectory } from "../gateway/directory.js";
import { formatCustomerDetails, formatItemDetails, renderCaptionedText } from "./labels.js";

const DEBOUNCE_MS = 40;
const MAX_MATCHES = 8;
let searchBoxCount = 0;

export const renderItemSearch = (label, onSelect, attributes) =>
  renderSearchBox(itemDirectory, formatItemDetails, label, onSelect, attributes);
export const renderCustomerSearch = (label, onSelect, attributes) =>
  renderSearchBox(customerDirectory, formatCustomerDetails, label, onSelect, attributes);

/**
 * If `onSubmit(text)` is given, Enter calls it at once unless the popup shows the matches of the
 * current text. So the keys that follow Enter never wait for the gateway.
 */
function renderSearchBox(directory, formatDetails, label, onSelect, options = {}) {
  const { onSubmit, ...attributes } = options;
  const listId = `matches-${++searchBoxCount}`;
  const list = h("ul", { id: listId, role: "listbox", "aria-label": label });
  const statusElement = h("p.muted", { role: "status" });
  // Prevent `mousedown` from blurring the input, which would close the popup before the click.
  const popup = h("div.popup", { hidden: true, onmousedown: (event) => event.preventDefault() });
  popup.append(list, statusElement);
  const renewSignal = createSignalFactory();
  let matches = [];
  let activeIndex = 0;
  let matchedText = null; // The input's value for which `matches` were found.
  let pendingSearch = Promise.resolve(true);

  const input = h("input", {
    type: "search",
    role: "combobox",
    placeholder: label,
    maxlength: 200,
    autocomplete: "off",
    "aria-label": label,
    "aria-controls": listId,
    "aria-autocomplete": "list",
    "aria-expanded": "false",
    oninput: () => (pendingSearch = searchDirectory()),
    onblur: closePopup,
    onkeydown: handleKeyDown,
    ...attributes,
  });

  /** Resolves to false if a later search superseded this one. */
  async function searchDirectory() {
    const signal = renewSignal();
    await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
    if (signal.aborted) return false;
    const { ids, statusText } = await directory
      .searchEntries({ query: input.value, page_size: MAX_MATCHES }, signal)
      .then(({ ids, nextPageToken }) => ({
        ids,
        statusText: nextPageToken
          ? "Keep typing to narrow it down."
          : !ids.length && "Nothing matches.",
      }))
      .catch((error) => ({ ids: [], statusText: error.message }));
    if (!signal.aborted) openPopup(ids, statusText);
    return !signal.aborted;
  }

  function openPopup(ids, statusText) {
    [matches, matchedText] = [ids, input.value];
    const optionElements = ids.map((id, index) =>
      h(
        "li",
        { id: `${listId}-${index}`, role: "option", onclick: () => selectOption(id) },
        renderCaptionedText(directory.getName(id), formatDetails(id)),
      ),
    );
    replaceChildren(list, optionElements);
    list.hidden = !ids.length;
    replaceChildren(statusElement, statusText);
    popup.hidden = false;
    input.ariaExpanded = "true";
    highlightOption(0);
  }

  function closePopup() {
    renewSignal();
    matches = [];
    popup.hidden = true;
    input.ariaExpanded = "false";
    input.removeAttribute("aria-activedescendant");
  }

  function highlightOption(index) {
    if (!matches.length) return;
    activeIndex = (index + matches.length) % matches.length;
    [...list.children].forEach(
      (option, optionIndex) => (option.ariaSelected = optionIndex === activeIndex),
    );
    input.setAttribute("aria-activedescendant", list.children[activeIndex].id);
    list.children[activeIndex].scrollIntoView({ block: "nearest" });
  }

  function selectOption(id) {
    input.value = "";
    closePopup();
    onSelect(id);
  }

  async function handleKeyDown(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") closePopup();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      if (popup.hidden) pendingSearch = searchDirectory();
      else highlightOption(activeIndex + step);
    }
    if (event.key === "Enter" && onSubmit) {
      const text = input.value.trim();
      if (matches.length && matchedText === input.value) return selectOption(matches[activeIndex]);
      closePopup();
      return text && onSubmit(text);
    }
    // Enter awaits the pending search, so that it never selects a stale match.
    if (event.key === "Enter" && (await pendingSearch) && matches.length)
      selectOption(matches[activeIndex]);
  }

  return h("div.search", input, popup);
}

import { createElement as h } from "../dom.js";
import { itemDirectory } from "../gateway/directory.js";

/** Adds `sku` to the order. It is disabled while the order has a line of `sku`. */
export function renderAddButton(draft, sku, quantity, recommendation_id) {
  quantity ??= itemDirectory.getEntry(sku).pack_size || "1";
  const handleClick = (event) => {
    // Ignore the second click of a double click, which may hit another row after the list changes.
    if (event.detail < 2 && !draft.hasSku(sku))
      draft.addLines([{ sku, quantity, recommendation_id }]);
  };
  const button = h("button.add", { onclick: handleClick });
  const updateButton = () => {
    const text = draft.hasSku(sku) ? "In order" : "Add";
    button.textContent = text;
    button.ariaLabel = `${text}: ${itemDirectory.getName(sku)}`;
    button.ariaDisabled = !draft.isOpen || draft.hasSku(sku);
  };
  const handleDraftChange = () => {
    if (button.isConnected) return updateButton();
    for (const eventType of ["order", "state"])
      draft.removeEventListener(eventType, handleDraftChange);
  };
  for (const eventType of ["order", "state"]) draft.addEventListener(eventType, handleDraftChange);
  updateButton();
  return button;
}

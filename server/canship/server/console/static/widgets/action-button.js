import { createElement as h } from "../dom.js";
import { renderNotice } from "./states.js";

/**
 * A button that ignores clicks while `runAction` is pending. Errors are prepended to
 * `errorContainer`.
 */
export function renderActionButton(label, errorContainer, runAction, className = "") {
  const handleClick = async (event) => {
    // Ignore the second click of a double click, which targeted the button that this one replaced.
    if (event.detail > 1) return;
    // Use `ariaDisabled`, because `disabled` removes keyboard focus.
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    errorContainer.querySelector(":scope > .action-error")?.remove();
    try {
      await runAction();
    } catch (error) {
      errorContainer.prepend(h("div.action-error", renderNotice("error", error.message)));
    } finally {
      button.ariaDisabled = null;
    }
  };
  const button = h("button", { type: "button", class: className, onclick: handleClick }, label);
  return button;
}

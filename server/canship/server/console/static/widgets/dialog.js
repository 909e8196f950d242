import { createElement as h } from "../dom.js";
import { renderActionButton } from "./action-button.js";

export function openDialog(title, subtitle, ...content) {
  const closeDialog = () => dialog.close();
  const dialog = h(
    "dialog",
    {
      "aria-label": title,
      onclose: () => dialog.remove(),
      onclick: (event) => event.target === dialog && closeDialog(),
    },
    h(
      "div.stack",
      h(
        "div.dialog-header",
        h("div", h("h2", title), subtitle && h("p.muted", subtitle)),
        h("button.borderless.icon", { onclick: closeDialog, "aria-label": "Close" }, "×"),
      ),
      content,
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A button that opens a confirmation dialog before it calls `runAction`. */
export function renderConfirmationButton(label, question, description, runAction) {
  const handleClick = () => {
    const body = h("div.stack");
    const confirmButton = renderActionButton(
      label,
      body,
      () => runAction().then(() => dialog.close()),
      "primary",
    );
    const cancelButton = h("button", { onclick: () => dialog.close(), autofocus: true }, "Cancel");
    body.append(h("p", description), h("div.row.end", cancelButton, confirmButton));
    const dialog = openDialog(question, null, body);
    dialog.classList.add("narrow");
  };
  return h("button", { onclick: handleClick }, label);
}

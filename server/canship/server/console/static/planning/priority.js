// Dialogs that preview what a priority would do, before it is applied.

import { createElement as h } from "../dom.js";
import { sendWriteRequest } from "../gateway/api.js";
import { callAndLoadNames } from "../gateway/directory.js";
import { renderActionButton } from "../widgets/action-button.js";
import { openDialog } from "../widgets/dialog.js";
import { renderAsyncPanel } from "../widgets/panel.js";
import { renderNotice } from "../widgets/states.js";
import { renderImpact } from "./impact.js";

const MAX_PRIORITY = 1_000_000;

/** `loadPreview(priority, signal)` returns the content, and is called again for each new value. */
export function openPriorityDialog(title, initialPriority, loadPreview) {
  const input = h("input.quantity", {
    type: "number",
    required: true,
    min: -MAX_PRIORITY,
    max: MAX_PRIORITY,
    value: initialPriority,
    autofocus: true,
    oninput: () => refreshPreview(),
  });
  const preview = renderAsyncPanel(async (signal) =>
    input.validity.valid
      ? loadPreview(input.valueAsNumber, signal)
      : renderNotice("error", "Type a whole number, such as 5 or -1."),
  );
  function refreshPreview() {
    // The button of the old preview must not apply the old priority.
    preview.querySelector(".dialog-footer")?.remove();
    preview.refreshContent();
  }
  return openDialog(
    title,
    "Scarce supply goes to the higher priority. Ordinary orders have 0.",
    h("label.inline-field", "Priority", input),
    preview,
  );
}

export function openPriorityChangeDialog({ promise_id, status }, onChanged) {
  const dialog = openPriorityDialog(
    "Set priority",
    status.priority + 1,
    async (priority, signal) => {
      const request = { promise_id, priority };
      const { impact } = await callAndLoadNames(
        "Promise/Amend",
        { ...request, dry_run: true },
        signal,
      );
      const applyPriority = async () => {
        await sendWriteRequest("Promise/Amend", request);
        dialog.close();
        onChanged();
      };
      const footer = h("div.dialog-footer");
      footer.append(
        renderActionButton(`Set priority to ${priority}`, footer, applyPriority, "primary"),
      );
      return h("div.stack", renderImpact(impact), footer);
    },
  );
}

// A dialog that previews, and then holds, an order that takes supply from lower priorities.

import { createElement as h } from "../dom.js";
import { formatCount } from "../format.js";
import { callAndLoadNames } from "../gateway/directory.js";
import { renderImpact } from "../planning/impact.js";
import { openPriorityDialog } from "../planning/priority.js";
import { renderLineChanges } from "../promises/line-changes.js";
import { renderEmptyState } from "../widgets/states.js";

export function openPreemptionDialog(draft, submitOrder) {
  const dialog = openPriorityDialog("Take from other orders", 1, async (priority, signal) => {
    const request = { ...draft.request, customer_id: draft.customerId, preempt: true, priority };
    const { lines, preemption } = await callAndLoadNames("Promise/Check", request, signal);
    if (!preemption)
      return renderEmptyState(
        "Nothing can be gained at this priority",
        "Only orders with a lower priority give way.",
      );
    const holdOrder = () => {
      dialog.close();
      submitOrder(preemption.lines, { priority, preemption_id: preemption.preemption_id });
    };
    const label = `Hold, and delay ${formatCount(preemption.impact.delayed_count, "order")}`;
    return h(
      "div.stack",
      renderLineChanges(lines, preemption.lines, ["From free supply", "With this priority"]),
      h("h3", "Other orders"),
      renderImpact(preemption.impact),
      h("div.dialog-footer", h("button.primary", { onclick: holdOrder }, label)),
    );
  });
}

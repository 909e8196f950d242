// A dialog of Repromise proposals. It shows all that applying them would book.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatCount, joinParts } from "../format.js";
import { callGateway, sendWriteRequest } from "../gateway/api.js";
import { callAndLoadNames, customerDirectory } from "../gateway/directory.js";
import { renderLineChanges } from "../promises/line-changes.js";
import { renderRiskNotices } from "../promises/risks.js";
import { renderActionButton } from "../widgets/action-button.js";
import { openDialog } from "../widgets/dialog.js";
import { renderAsyncPanel } from "../widgets/panel.js";
import { renderEmptyState, renderNotice } from "../widgets/states.js";
import { renderTable } from "../widgets/table.js";
import { renderImpact } from "./impact.js";
import { PLANNED_ORDER_COLUMNS } from "./planned-orders.js";

export const MAX_PROPOSALS = 200;

/** `selection` is an array of promise ids, where empty means all, or a List request. */
export function openProposalDialog(selection, onApplied) {
  const staleNotice = h("div.stack");
  const content = renderAsyncPanel(async (signal) => {
    const { promise_ids, skippedCount } = await selectPromises(selection, signal);
    const reply =
      promise_ids && (await callAndLoadNames("Promise/Repromise", { promise_ids }, signal));
    if (!reply?.proposals.length) return renderEmptyState("There is nothing to propose");
    const { proposals, proposal_id, impact } = reply;
    const applyProposals = async () => {
      try {
        await sendWriteRequest("Promise/Repromise", { apply: true, proposal_id, promise_ids });
      } catch (error) {
        if (!error.gatewayMessage?.includes("proposal_id")) throw error;
        replaceChildren(
          staleNotice,
          renderNotice("warning", `${error.message} Nothing was applied. These are the dates now.`),
        );
        return content.refreshContent();
      }
      dialog.close();
      onApplied();
    };
    const remainingCount = reply.remaining + skippedCount;
    const orderCount = proposals.reduce((sum, each) => sum + each.planned_orders.length, 0);
    const summary = joinParts(
      formatCount(proposals.length, "order"),
      `${orderCount} to place`,
      remainingCount > 0 && `${remainingCount} more at risk after these`,
    );
    const footer = h("div.dialog-footer", h("span.muted", summary));
    footer.append(renderActionButton("Apply new dates", footer, applyProposals, "primary"));
    return h(
      "div.stack",
      proposals.map(renderProposal),
      impact.orders.length > 0 && [h("h3", "Other orders"), renderImpact(impact)],
      footer,
    );
  });
  const dialog = openDialog(
    "New dates",
    "Customers are not told: that is up to you.",
    staleNotice,
    content,
  );
}

/** `promise_ids` is null if a List request selects nothing. */
async function selectPromises(selection, signal) {
  if (Array.isArray(selection)) return { promise_ids: selection, skippedCount: 0 };
  const request = { ...selection, page_size: MAX_PROPOSALS, include_total: true };
  const { promises, total_count } = await callGateway("Promise/List", request, signal);
  const promise_ids = promises.length ? promises.map((each) => each.promise_id) : null;
  return { promise_ids, skippedCount: total_count - promises.length };
}

function renderProposal({ promise_id, status, old_lines, lines, planned_orders, remaining_risks }) {
  return h(
    "div.proposal",
    h(
      "h3",
      joinParts(status.reference || promise_id, customerDirectory.getName(status.customer_id)),
    ),
    renderLineChanges(old_lines, lines, ["Promised", "Proposed"]),
    planned_orders.length > 0 && [
      h("p.muted", "These dates need:"),
      renderTable(
        PLANNED_ORDER_COLUMNS,
        planned_orders.map((order) => ({ order })),
      ),
    ],
    renderRiskNotices(remaining_risks),
  );
}

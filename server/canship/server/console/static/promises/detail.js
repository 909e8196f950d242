// One promise's status, pegging and change history.

import { createElement as h } from "../dom.js";
import { formatDate, formatTimestamp } from "../format.js";
import { isCallAllowed } from "../gateway/overview.js";
import { formatMessage } from "../messages.js";
import { openPriorityChangeDialog } from "../planning/priority.js";
import { openProposalDialog } from "../planning/proposals.js";
import { renderCaptionedText, renderCustomerLink } from "../widgets/labels.js";
import { renderCard, renderPageHeader } from "../widgets/panel.js";
import { renderEmptyState } from "../widgets/states.js";
import { renderPromiseControls } from "./controls.js";
import {
  DELIVERY_POLICY_LABELS,
  isFromErp,
  isPromiseOpen,
  renderStateBadge,
} from "./enum-labels.js";
import { renderPeggingTree } from "./pegging-tree.js";
import { renderPollingPromise } from "./polling-promise.js";
import { renderRiskNotices } from "./risks.js";

const HISTORY_LABELS = {
  amended: "changed",
  shown: "reported by the ERP",
  repromised: "new dates",
};

export function renderPromisePage({ id }, signal) {
  return renderPollingPromise(
    id,
    signal,
    (error) => renderEmptyState("No such promise", error.message),
    renderPromiseDetails,
  );
}

function renderPromiseDetails(promise, refreshPromise) {
  const { promise_id, status, lines, risks, history, delivery } = promise;
  const proposeButton =
    risks.length > 0 &&
    isCallAllowed("Repromise") &&
    h(
      "button.primary",
      { onclick: () => openProposalDialog([promise_id], refreshPromise) },
      "Propose new dates",
    );
  const priorityButton =
    isPromiseOpen(status) &&
    !isFromErp(status) &&
    isCallAllowed("Amend") &&
    h(
      "button",
      { onclick: () => openPriorityChangeDialog(promise, refreshPromise) },
      "Set priority",
    );
  const properties = [
    ["Customer", renderCustomerLink(status.customer_id)],
    ["Promise id", promise_id],
    ["Delivery", DELIVERY_POLICY_LABELS[status.delivery]],
    ["Ships to", status.region],
    ["Priority", String(status.priority)],
    ["Entered in", isFromErp(status) ? "The ERP" : "canship"],
    ["In the ERP", status.handed_over ? "Yes" : "Not yet"],
    ["First promised", delivery?.first_promised_date && formatDate(delivery.first_promised_date)],
    ["Shipped", delivery?.shipped_on && formatDate(delivery.shipped_on)],
  ].map(([name, value]) => value && [h("dt", name), h("dd", value)]);
  const historyEntries = history.map(({ changed_at, kind, note }) =>
    h(
      "li",
      renderCaptionedText(
        [h("span.capitalize", HISTORY_LABELS[kind] ?? kind), note && `: ${formatMessage(note)}`],
        formatTimestamp(changed_at),
      ),
    ),
  );
  return [
    renderPageHeader(
      [status.reference || "Promise", " ", renderStateBadge(status)],
      null,
      priorityButton,
      proposeButton,
    ),
    h(
      "div.two-columns",
      h(
        "div.stack",
        renderRiskNotices(risks),
        renderCard("Why these dates", null, h("ul.tree", lines.map(renderPeggingTree))),
      ),
      h(
        "div.stack",
        renderCard(
          "Status",
          null,
          h("div.stack", renderPromiseControls(promise, refreshPromise), h("dl", properties)),
        ),
        renderCard("History", null, h("ol.history", historyEntries)),
      ),
    ),
  ];
}

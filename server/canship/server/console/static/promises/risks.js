// Why an order may not ship as promised.

import { createElement as h } from "../dom.js";
import { formatCount, formatDate, joinParts } from "../format.js";
import { formatMessage } from "../messages.js";
import { formatQuantityWithUnit, renderBadge, renderCaptionedText } from "../widgets/labels.js";
import { renderNotice } from "../widgets/states.js";
import { RISK_KIND_LABELS } from "./enum-labels.js";

export function renderRiskNotices(risks) {
  return risks.map(({ kind, message }) =>
    renderNotice(
      "warning",
      h(
        "span",
        h("strong", `At risk: ${RISK_KIND_LABELS[kind].toLowerCase()}. `),
        formatMessage(message),
      ),
    ),
  );
}

export function renderLateness(risks, daysLate) {
  if (!risks.length) return renderBadge("On time", "success");
  if (risks.some((risk) => !risk.projected_date)) return renderBadge("No date", "error");
  return renderBadge(daysLate ? `${formatCount(daysLate, "day")} late` : "At risk", "warning");
}

/** The kind and subject of the worst of `risks`, above its quantity and dates. */
export function renderRiskSummary(risks) {
  if (!risks.length) return null;
  const [risk] = risks.toSorted(
    (a, b) => !b.projected_date - !a.projected_date || b.days_late - a.days_late,
  );
  const { kind, sku, quantity, promised_date, projected_date } = risk;
  const subject = risk.work_center || (risk.cause_sku !== sku && risk.cause_sku);
  const newDate = projected_date ? `now ${formatDate(projected_date)}` : "now without a date";
  return h(
    "div",
    { title: formatMessage(risk.message) },
    renderCaptionedText(
      joinParts(
        RISK_KIND_LABELS[kind],
        subject,
        risk.supply_order && `${risk.supply_order} has changed`,
        risk.blocking_order && `${risk.blocking_order} comes first`,
      ),
      joinParts(
        `${formatQuantityWithUnit(quantity, sku)} of ${sku}, promised for ${formatDate(promised_date)}, ${newDate}`,
        risks.length > 1 && formatCount(risks.length - 1, "more risk"),
      ),
    ),
  );
}

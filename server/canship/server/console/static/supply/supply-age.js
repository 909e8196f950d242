import { createElement as h } from "../dom.js";
import { formatDuration, formatTimestamp } from "../format.js";
import { renderNotice } from "../widgets/states.js";

export function renderSupplyAge({ known, stale, as_of, age_seconds }) {
  if (!known)
    return renderNotice("warning", "Dates and holds need supply data. Import a stock file.");
  const text = `Supply data is ${formatDuration(age_seconds)} old`;
  if (stale)
    return renderNotice(
      "warning",
      `${text}. Nothing can be held until the ERP sends new stock figures.`,
    );
  return h("p.footnote", { title: formatTimestamp(as_of) }, `${text}.`);
}

import { createElement as h } from "../dom.js";
import { formatDate } from "../format.js";

export function renderPredictionBasis({ baseline, model_version, newest_order, last_date }) {
  const method = baseline
    ? "simple averages, as no trained model applies"
    : `model version ${model_version}`;
  const history = newest_order && `, from the orders up to ${formatDate(newest_order)}`;
  return h("p.footnote", `Predicted up to ${formatDate(last_date)} by ${method}${history}.`);
}

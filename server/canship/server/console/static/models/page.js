// The model versions, with their validation scores, acceptance rates and live status.

import { createElement as h } from "../dom.js";
import {
  formatCount,
  formatDate,
  formatPercent,
  formatQuantity,
  formatTimestamp,
  joinParts,
} from "../format.js";
import { callGateway, sendWriteRequest } from "../gateway/api.js";
import { hasRows, isCallAllowed } from "../gateway/overview.js";
import { renderConfirmationButton } from "../widgets/dialog.js";
import { renderBadge, renderCaptionedText } from "../widgets/labels.js";
import { renderAsyncPanel, renderCard, renderPageHeader } from "../widgets/panel.js";
import { renderSetupGuide } from "../widgets/setup-guide.js";
import { renderEmptyState } from "../widgets/states.js";
import { renderTable } from "../widgets/table.js";
import { renderItemMapCard } from "./item-map.js";

const TASK_LABELS = { next: "Next order", new: "New to customer", complete: "Completing" };
const BASELINE_LABELS = { "gp-topfreq": "counting", popular: "best sellers" };
const ACTIVATION_NOTICE = "Every desk and gateway switches to it within moments.";

export function renderModelsPage() {
  const page = renderAsyncPanel(async (signal) => {
    const { versions, live_version, rollback_version } = await callGateway(
      "Model/ListVersions",
      {},
      signal,
    );
    if (!versions.length) return [renderPageHeader("Models"), renderNoModelState()];
    const changeLiveVersion = (name, request) =>
      sendWriteRequest(name, request).then(page.refreshContent);
    const rollbackButton =
      isCallAllowed("RollBack") &&
      rollback_version > 0 &&
      renderConfirmationButton(
        `Roll back to version ${rollback_version}`,
        `Return from version ${live_version} to version ${rollback_version}?`,
        ACTIVATION_NOTICE,
        () => changeLiveVersion("Model/RollBack", {}),
      );
    const subtitle = live_version
      ? `Version ${live_version} makes the suggestions.`
      : "No version is live, so suggestions are ranked by order counts.";
    const scoreFootnote = h(
      "p.footnote",
      "Scores are NDCG@10, from 0 to 1, on the newest orders of each version's own time, so they " +
        "do not compare versions. " +
        "Under the model are its baselines. Counting ranks each customer's own purchases by how " +
        "often they were ordered. For two stronger baselines, run ",
      h("code", "canship evaluate"),
      ".",
    );
    return [
      renderPageHeader("Models", subtitle, rollbackButton),
      h(
        "div.stack",
        renderCard(
          "Versions",
          null,
          renderTable(buildVersionColumns(live_version, changeLiveVersion), versions),
          scoreFootnote,
        ),
        renderComparisonCard(versions),
        live_version && renderItemMapCard(live_version),
      ),
    ];
  });
  return page;
}

/** Training scores a new version and the live one on the same orders. */
function renderComparisonCard(versions) {
  const rows = versions.filter((row) => row.comparison);
  if (!rows.length) return null;
  const renderTaskScores = ({ version, comparison }, task) =>
    task in comparison.scores && [
      renderScore(`Version ${version}`, comparison.scores[task], true),
      renderScore(`Version ${comparison.other_version}`, comparison.other_scores[task], false),
    ];
  const columns = [
    {
      title: "Versions",
      renderCell: ({ version, comparison }) =>
        renderCaptionedText(
          h("strong", `${version} against ${comparison.other_version}`),
          `on the orders from ${formatDate(comparison.first_date)}`,
        ),
    },
    ...Object.entries(TASK_LABELS).map(([task, title]) => ({
      title,
      renderCell: (row) => renderTaskScores(row, task),
    })),
  ];
  return renderCard("Compared on the same orders", null, renderTable(columns, rows));
}

function renderNoModelState() {
  if (!hasRows("orders")) return renderSetupGuide("There is nothing to learn from yet");
  const instructions = [
    "Run ",
    h("code", "canship train"),
    ". Until then, order counts rank the suggestions.",
  ];
  return h("section.card", renderEmptyState("No model has been trained yet", instructions));
}

function buildVersionColumns(liveVersion, changeLiveVersion) {
  const renderVersionStatus = ({ version, damage }) => {
    if (version === liveVersion) return renderBadge("Live", "success");
    if (damage) return renderBadge("Damaged", "error");
    const activateVersion = () => changeLiveVersion("Model/ActivateVersion", { version });
    return (
      isCallAllowed("ActivateVersion") &&
      renderConfirmationButton(
        "Activate",
        `Make version ${version} live?`,
        ACTIVATION_NOTICE,
        activateVersion,
      )
    );
  };
  return [
    { title: "Version", renderCell: (row) => renderVersionSummary(row, renderVersionStatus(row)) },
    ...Object.entries(TASK_LABELS).map(([task, title]) => ({
      title,
      renderCell: (row) => renderScores(row, task),
    })),
    { title: "Suggestions taken", renderCell: renderAcceptanceRate },
  ];
}

function renderVersionSummary(
  { version, damage, model, trained_at, newest_order, parameters },
  statusElement,
) {
  return [
    h("div.row", h("strong", `Version ${version}`), statusElement),
    h(
      "small",
      damage || [
        h("div.nowrap", joinParts(model, formatCount(parameters, "parameter"))),
        h("div", `Trained ${formatTimestamp(trained_at)}`),
        h("div", `on orders up to ${formatDate(newest_order)}`),
      ],
    ),
  ];
}

function renderScores(version, task) {
  const isModelScore = (score) => score.ranker === version.model;
  const taskScores = version.scores.filter((score) => score.task === task);
  return taskScores
    .toSorted((a, b) => isModelScore(b) - isModelScore(a) || b.ndcg - a.ndcg)
    .map((score) => {
      const label = isModelScore(score) ? "model" : (BASELINE_LABELS[score.ranker] ?? score.ranker);
      return renderScore(label, score.ndcg, isModelScore(score));
    });
}

function renderScore(label, ndcg, isHighlighted) {
  return h(
    isHighlighted ? "div.score.model-score" : "div.score",
    h("span", label),
    h("span", ndcg.toFixed(3)),
    h("div.bar", h("i", { "--ratio": ndcg })),
  );
}

function renderAcceptanceRate({ lines_offered, lines_taken }) {
  if (!Number(lines_offered)) return h("span.muted", "None offered yet");
  return renderCaptionedText(
    h("strong", formatPercent(lines_taken / lines_offered)),
    `${formatQuantity(lines_taken)} of ${formatQuantity(lines_offered)} lines`,
  );
}

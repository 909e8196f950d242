"""The sections of `canship evaluate` on order timing, demand, line probabilities and quantities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from canship.cli.reports.rendering import create_chart, render_chart
from canship.trainer.evaluation.comparison import PredictionComparison
from canship.trainer.evaluation.predictions import ProbabilityScore

_MIN_PLOTTED_CASES = 5  # A smaller bin's observed share is noise.


class ReportSection(NamedTuple):
    title: str
    rows: Sequence[tuple[str, ...]]  # The headers, then the data rows.
    probabilities: dict[str, ProbabilityScore] | None = None  # For a calibration plot.


def list_prediction_sections(result: PredictionComparison | None) -> Iterator[ReportSection]:
    if not result:
        return
    timing, demand, quantities = result.timing, result.demand, result.quantities
    title = f"Who orders within {timing.days} days: {timing.cases:,} cases"
    yield _build_probability_section(title, timing.scores)
    if demand:
        yield ReportSection(
            f"Units of each SKU within {demand.days} days: {demand.cases:,} cases",
            [("method", "WAPE", "within p90")]
            + [(n, f"{s.wape:.3f}", f"{s.p90_coverage:.1%}") for n, s in demand.scores.items()],
        )
    yield _build_probability_section("Is a suggested line in the next order", result.lines)
    if quantities:
        yield ReportSection(
            f"The quantity of a repeated line: {quantities.cases:,} lines",
            [("method", "exact", "log error")]
            + [(n, f"{s.exact:.1%}", f"{s.log_error:.3f}") for n, s in quantities.scores.items()],
        )


def render_calibration_chart(scores: dict[str, ProbabilityScore]) -> Markup:
    axes = create_chart(height_inches=4)
    axes.plot([0, 1], [0, 1], color="lightgray", linestyle="--", label="calibrated")
    for name, score in scores.items():
        bins = [each for each in score.bins if each.count >= _MIN_PLOTTED_CASES]
        axes.plot([b.predicted for b in bins], [b.observed for b in bins], marker="o", label=name)
    axes.set(xlabel="Predicted probability", ylabel="Observed share")
    axes.legend()
    return render_chart(axes, "Calibration")


def _build_probability_section(title: str, scores: dict[str, ProbabilityScore]) -> ReportSection:
    rows: list[tuple[str, ...]] = [("method", "AUC", "top tenth", "calibration")]
    for name, score in scores.items():
        auc = "" if score.auc is None else f"{score.auc:.3f}"
        rows.append((name, auc, f"{score.top_tenth:.1%}", f"{score.calibration_error:.3f}"))
    return ReportSection(title, rows, scores)

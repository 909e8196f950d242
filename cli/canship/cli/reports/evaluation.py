"""The text and HTML reports of `canship evaluate`."""

from markupsafe import Markup

from canship.cli.reports.predictions import list_prediction_sections, render_calibration_chart
from canship.cli.reports.rendering import create_chart, render_chart, render_page
from canship.trainer.evaluation.cold_start_baselines import OWN_THEN_POPULAR
from canship.trainer.evaluation.cold_start_comparison import ColdStartComparison
from canship.trainer.evaluation.comparison import BaselineComparison
from canship.trainer.evaluation.leaderboard import Leaderboard

TextTable = list[tuple[str, ...]]  # The headers, then the data rows.


def format_comparison(comparison: BaselineComparison) -> str:
    """Return one text table per task of `comparison`, and the rankers' costs if it has them."""
    blocks = [f"Trained on the orders before {comparison.cutoff}, and evaluated on the rest."]
    for task, customer_count in comparison.customers.items():
        table = _format_table(_build_task_rows(comparison, task), width=16)
        blocks.append(f"{task}: {customer_count:,} customers\n{table}")
    for section in list_prediction_sections(comparison.predictions):
        blocks.append(f"{section.title}\n{_format_table(list(section.rows), width=13)}")
    if isinstance(comparison, Leaderboard):
        table = _format_table(_build_leaderboard_rows(comparison), width=12)
        blocks.append(f"{_format_cost_note(comparison)}\n{table}")
    return "\n\n".join(blocks)


def render_comparison(comparison: BaselineComparison) -> str:
    """Return an HTML page with the tables of `format_comparison`, and a chart per task."""
    tasks = [
        (task, count, _render_ndcg_chart(comparison, task), _build_task_rows(comparison, task))
        for task, count in comparison.customers.items()
    ]
    leaderboard = None
    if isinstance(comparison, Leaderboard):
        leaderboard = _format_cost_note(comparison), _build_leaderboard_rows(comparison)
    sections = [
        (title, render_calibration_chart(probabilities) if probabilities else "", rows)
        for title, rows, probabilities in list_prediction_sections(comparison.predictions)
    ]
    return render_page(
        "evaluation.html",
        result=comparison,
        leaderboard=leaderboard,
        tasks=tasks,
        sections=sections,
    )


def format_cold_start_comparison(comparison: ColdStartComparison) -> str:
    """Return one text table per support size of `comparison`."""
    blocks = [
        f"{comparison.customers:,} customers were held out of training, and evaluated on their "
        f"second order. Selected on validation: {comparison.serves}."
    ]
    for size in comparison.scores[OWN_THEN_POPULAR]:
        gain = f"gain on {OWN_THEN_POPULAR}"
        rows = [(f"lines observed: {size}", "NDCG@10", "95% interval", gain, "Recall@10")]
        for method, scores in comparison.scores.items():
            score = scores[size]
            interval = f"{score.ndcg_low:.3f} to {score.ndcg_high:.3f}"
            gain = f"{score.gain_low:+.3f} to {score.gain_high:+.3f}"
            rows.append((method, f"{score.ndcg:.3f}", interval, gain, f"{score.recall:.3f}"))
        blocks.append("\n".join("{:<24}{:>9}{:>17}{:>26}{:>12}".format(*row) for row in rows))
    return "\n\n".join(blocks)


def _format_table(rows: TextTable, width: int) -> str:
    name_width = max(14, *(len(row[0]) for row in rows))
    row_format = f"{{:<{name_width}}}" + f"{{:>{width}}}" * (len(rows[0]) - 1)
    return "\n".join(row_format.format(*row) for row in rows)


def _format_cost_note(leaderboard: Leaderboard) -> str:
    return (
        "NDCG@10, best first, with the CPU time to fit and to score one customer. Preparing the "
        f"examples, which the rankers share, took another {leaderboard.preparing_seconds:.0f} s."
    )


def _build_leaderboard_rows(leaderboard: Leaderboard) -> TextTable:
    return [("ranker", *leaderboard.customers, "parameters", "training", "scoring")] + [
        (
            name,
            *(f"{score.ndcg:.3f}" for score in leaderboard.scores[name].values()),
            f"{cost.parameters:,}",
            f"{cost.training_seconds:.0f} s",
            f"{cost.scoring_milliseconds:.2f} ms",
        )
        for name, cost in leaderboard.costs.items()
    ]


def _build_task_rows(comparison: BaselineComparison, task: str) -> TextTable:
    rows: TextTable = [("method", "NDCG@10", "95% interval", "Recall@10", "coverage")]
    for method, scores in comparison.scores.items():
        score = scores[task]
        ndcg, interval = f"{score.ndcg:.3f}", f"{score.ndcg_low:.3f} to {score.ndcg_high:.3f}"
        rows.append((method, ndcg, interval, f"{score.recall:.3f}", f"{score.coverage:.1%}"))
    return rows


def _render_ndcg_chart(comparison: BaselineComparison, task: str) -> Markup:
    axes = create_chart(height_inches=0.6 + 0.3 * len(comparison.scores))
    for method, scores in comparison.scores.items():
        score, color = scores[task], "C0" if method == comparison.model else "lightgray"
        errors = [[abs(score.ndcg - end)] for end in (score.ndcg_low, score.ndcg_high)]
        bar = axes.barh(method, score.ndcg, 0.65, xerr=errors, color=color, capsize=3)
        axes.bar_label(bar, fmt="%.3f", padding=4)
    axes.set(xlabel="NDCG@10", xmargin=0.1, yinverted=True)
    return render_chart(axes, "NDCG@10")

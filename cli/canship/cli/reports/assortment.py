"""The text and HTML reports of `canship assort`."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import polars as pl

from canship.cli.reports.rendering import create_chart, render_chart, render_page
from canship.trainer.assortment.model_selection import FillRatePoint, MethodResult, ModelSelection
from canship.trainer.assortment.planning import AssortmentPlan

_BAR_CHARACTERS = 50


class ReportSection(NamedTuple):
    text: str
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def build_text_sections(plan: AssortmentPlan, max_skus: int) -> list[ReportSection]:
    """Return the terminal report of `plan`, with at most `max_skus` rows per list of changes."""
    rows = [(*_format_point(point), _format_bar(point)) for point in plan.curve]
    legend = "Fill rate by size. = is what the baseline fills, + the gain on it, and - a loss."
    curve = ReportSection(legend, (*_get_curve_headers(plan), ""), rows)
    return [*_build_backtest_sections(plan), curve, *_build_change_sections(plan, max_skus)]


def render_assortment(plan: AssortmentPlan) -> str:
    """Return the HTML report of `plan`."""
    headers, axes = _get_curve_headers(plan), create_chart(height_inches=3.2)
    sizes, *curves = zip(*plan.curve, strict=True)
    for name, rates, color in zip(headers[1:], curves, ("C0", "gray"), strict=True):
        axes.plot(sizes, rates, "o-", color=color, label=name, gid=f"series-{name}", clip_on=False)
    axes.set(xlabel="SKUs", xlim=(0, None), xticks=sizes, ylim=(0, 1))
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.grid(axis="y", alpha=0.4)
    axes.legend()
    return render_page(
        "assortment.html",
        title=f"A range of {len(plan.skus):,} SKUs",
        backtest=_build_backtest_sections(plan),
        chart=render_chart(axes, "Fill rate by size"),
        curve=ReportSection("", headers, [*map(_format_point, plan.curve)]),
        changes=_build_change_sections(plan, None),
        skus=build_sku_section(plan, "", plan.skus),
    )


def build_sku_section(
    plan: AssortmentPlan, title: str, skus: pl.DataFrame, max_skus: int | None = None
) -> ReportSection:
    """Return a table of the first `max_skus` of `skus`, which has the columns of `plan.skus`."""
    head = skus[:max_skus]
    if len(head) < len(skus):
        title += f" (the first {len(head)}; --changes writes all)"
    rows = [(sku, name or "", f"{orders:,}") for sku, name, orders, _ in head.iter_rows()]
    return ReportSection(title, ("sku", "name", f"orders in {plan.window_days} d"), rows)


def _build_backtest_sections(plan: AssortmentPlan) -> list[ReportSection]:
    selected, order_count = plan.selected, len(plan.selected.is_filled)
    rates = {result.config.method: result.fill_rate for result in plan.results}
    backtest = (
        f"Backtest: selected from the orders before {plan.backtest_start}, its range fills "
        f"{selected.fill_rate:.1%} of the {order_count:,} orders since."
        if plan.backtest_start
        else f"All {order_count:,} orders are from one day, so there is no backtest. The range "
        f"fills {selected.fill_rate:.1%} of them, and will fill fewer future orders."
    )
    text = (
        f"{len(plan.skus):,} SKUs, by the method {selected.config.method}. {backtest} "
        f"Greedy ranking fills {rates[ModelSelection.BASELINE]:.1%}."
    )
    rows = [_format_result(plan, result) for result in plan.results]
    sections = [ReportSection(text, ("method", "lookback", "fill rate", ""), rows)]
    if plan.spare_slot_count:
        note = f"{plan.spare_slot_count:,} slots are spare, and go to the most ordered other SKUs."
        sections.append(ReportSection(note))
    return sections


def _format_result(plan: AssortmentPlan, result: MethodResult) -> tuple[str, ...]:
    method, days = result.config
    lookback = "learned" if days is None else "all orders" if days == inf else f"{days:.0f} d"
    is_higher = plan.is_auto_selected and result.fill_rate > plan.selected.fill_rate
    remark = "higher, not significant" if is_higher else ""
    status = "selected" if result is plan.selected else remark
    return method, lookback, f"{result.fill_rate:.1%}", status


def _build_change_sections(plan: AssortmentPlan, max_skus: int | None) -> list[ReportSection]:
    if plan.changes is None:
        return [ReportSection("To list the SKUs to add and drop, import `stock` and set --site.")]
    adds, drops = (plan.changes.filter(pl.col("action") == action) for action in ("add", "drop"))
    counts = f"keep {len(plan.skus) - len(adds):,}, add {len(adds):,}, drop {len(drops):,}"
    tables = [("Add", adds), ("Drop", drops)]
    sections = [build_sku_section(plan, name, skus, max_skus) for name, skus in tables if len(skus)]
    return [ReportSection(f"Against the current stock: {counts}."), *sections]


def _get_curve_headers(plan: AssortmentPlan) -> tuple[str, ...]:
    return ("size", plan.selected.config.method, ModelSelection.BASELINE)


def _format_point(point: FillRatePoint) -> tuple[str, ...]:
    return (f"{point.size:,}", f"{point.fill_rate:.1%}", f"{point.baseline_fill_rate:.1%}")


def _format_bar(point: FillRatePoint) -> str:
    selected, baseline = (round(rate * _BAR_CHARACTERS) for rate in point[1:])
    return "=" * min(selected, baseline) + "+" * (selected - baseline) + "-" * (baseline - selected)

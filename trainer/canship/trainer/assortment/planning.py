"""The entry point: selects an assortment, and reports its stock changes and backtest results."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.store import Store
from canship.core.supply.sites import format_names
from canship.trainer.assortment.history import BoolArray, OrderHistory, select_top_items
from canship.trainer.assortment.loading import AssortmentConfig, read_assortment_data
from canship.trainer.assortment.methods import BACKTEST_CUTOFF, AssortmentOptimizer
from canship.trainer.assortment.model_selection import FillRatePoint, MethodResult, ModelSelection


@dataclass(frozen=True)
class AssortmentPlan:
    skus: pl.DataFrame  # sku, name, recent_orders and action (add or keep), most ordered first.
    changes: pl.DataFrame | None  # The same columns, to add or drop. None if stock is unknown.
    spare_slot_count: int  # Slots for which the selected orders had no candidate SKU.
    selected: MethodResult
    is_auto_selected: bool  # False if the caller specified the method.
    results: list[MethodResult]  # The best configuration of each evaluated method.
    curve: list[FillRatePoint]
    backtest_start: date | None  # None if the evaluation was in-sample.
    window_days: int


def plan_assortment(
    store: Store, config: AssortmentConfig, today: date, report_progress: Callable[[str], None]
) -> AssortmentPlan:
    """Select `config.size` SKUs from the orders in `store`, with supersessions as of `today`.

    Raises `InvalidInputError` or `NotFoundError`, with `field` set, if `config` is infeasible.
    """
    with store.begin_read() as transaction:
        data = read_assortment_data(transaction, config, today)
    items, stocked_skus = data.items, data.stocked_skus
    if config.requires_stock and stocked_skus is None:
        message = "There is no stock to compare with. Import `stock`, and specify the site."
        raise InvalidInputError(message, field="site")
    included, excluded = _build_masks(items, config)
    history = OrderHistory.from_lines(data.lines, items)
    del data  # Its lines account for most of the memory.
    optimizer = AssortmentOptimizer(history, included, excluded, config.seed)
    if config.method not in (None, *optimizer.method_names):
        expected = ", ".join(optimizer.method_names)
        raise InvalidInputError(f"Unknown method {config.method!r}; expected {expected}.", "method")

    report_progress(f"Backtesting on {len(history.orders):,} orders.")
    selection = ModelSelection(history, optimizer)
    names = [config.method, ModelSelection.BASELINE] if config.method else optimizer.method_names
    results = {name: selection.evaluate_method(name, config.size) for name in names}
    selected = results[config.method] if config.method else selection.select_best_result(results)
    size_limits = max(1, int(included.sum())), int((~excluded).sum())
    curve = selection.compute_curve(selected.config.method, config.size, size_limits)

    is_selected = optimizer.select_items(selected.config, 0, config.size)
    spare_slot_count = config.size - int(is_selected.sum())
    # Fill spare slots by order count in the selected orders, then by line count in all regions.
    popularity = items["line_count"].to_numpy() + 2.0**32 * history.orders.order_counts
    popularity = np.where(is_selected | excluded, -1, popularity)
    is_selected |= select_top_items(popularity, spare_slot_count)
    skus, changes = _build_sku_tables(history, is_selected, stocked_skus)
    return AssortmentPlan(
        skus=skus,
        changes=changes,
        spare_slot_count=spare_slot_count,
        selected=selected,
        is_auto_selected=config.method is None,
        results=list(results.values()),
        curve=curve,
        backtest_start=history.get_cutoff_date(BACKTEST_CUTOFF) if selection.cutoff else None,
        window_days=history.window_days,
    )


def _build_masks(items: pl.DataFrame, config: AssortmentConfig) -> tuple[BoolArray, BoolArray]:
    """Validate `config`, and return the masks [items] of included and of excluded items."""
    for field, skus in (("include", config.include), ("exclude", config.exclude)):
        if unknown := set(skus) - set(items["sku"]):
            message = f"Unknown SKU {format_names(unknown)}: neither ordered nor a stocked item."
            raise NotFoundError(f"{message} Check its spelling.", field)
    if conflicts := set(config.include) & set(config.exclude):
        raise InvalidInputError(f"{format_names(conflicts)}: both included and excluded. Pick one.")
    included = items["sku"].is_in(list(config.include)).to_numpy()
    excluded = items["sku"].is_in(list(config.exclude)).to_numpy()
    excluded = excluded | ~(items["is_offered"].to_numpy() | included)
    max_size = int((~excluded).sum())
    if not 1 <= config.size <= max_size:
        qualifier = " that are still sold and not excluded" if excluded.any() else ""
        expected = f"at least 1 and at most the catalog's {max_size:,} SKUs{qualifier}"
        raise InvalidInputError(f"Invalid size {config.size}; expected {expected}.", "size")
    if included.sum() > config.size:
        message = f"Size {config.size} is less than the {included.sum():,} SKUs to include."
        raise InvalidInputError(f"{message} Increase it, or include fewer.", "size")
    return included, excluded


def _build_sku_tables(
    history: OrderHistory, is_selected: BoolArray, stocked_skus: pl.Series | None
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Return the `skus` and `changes` of an `AssortmentPlan`."""
    recent_orders = history.get_window_after(1).order_counts.astype(np.int64)
    rows = history.items.select("sku", "name", recent_orders=pl.Series(recent_orders))
    skus = _sort_rows_by_orders(rows.filter(is_selected))
    if stocked_skus is None:
        return skus.with_columns(action=pl.lit(None, pl.String)), None
    is_stocked = pl.col("sku").is_in(stocked_skus.implode())
    action = pl.when(is_stocked).then(pl.lit("keep")).otherwise(pl.lit("add"))
    drops = stocked_skus.to_frame().join(skus, "sku", how="anti").join(rows, "sku", how="left")
    drops = drops.with_columns(pl.col("recent_orders").fill_null(0), action=pl.lit("drop"))
    skus = skus.with_columns(action=action)
    return skus, pl.concat([skus.filter(~is_stocked), _sort_rows_by_orders(drops)])


def _sort_rows_by_orders(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort("recent_orders", "sku", descending=[True, False])

"""Evaluates rankings, probabilities and quantities through `import`, `train` and `recommend --all`.

python -m benchmarks.accuracy.served --data DIR --cutoff DATE [--home DIR]
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy.harness import create_parser, load_training_data, print_header, print_row
from benchmarks.homes import run_command
from canship.core.features.counts import aggregate_daily_lines
from canship.server.services.mappers.recommendation import MAX_K
from canship.trainer.evaluation.backtest import Backtest
from tests.support.gateway import RpcStubs, start_gateway_process

_PAIR = ["customer_id", "sku"]


def join_next_orders(lines, backtest, task, purchases):
    """Keep the `lines` of the test customers, and add the `actual` quantity in their next order."""
    days = [(case.query.customer_id, case.day) for case in backtest.cases[task]]
    lines = lines.join(pl.DataFrame(days, ["customer_id", "day"], orient="row"), on="customer_id")
    actual = aggregate_daily_lines(purchases).select(*_PAIR, "day", actual="quantity")
    return lines.join(actual, on=[*_PAIR, "day"], how="left")


def print_calibration(task, lines):
    """Print the mean distance between the predicted and the observed share, over ten bins."""
    predicted = lines["probability"].cast(pl.Float64).fill_null(0).to_numpy()
    observed = lines["actual"].is_not_null().to_numpy()
    bins = np.minimum(10 * predicted, 9).astype(int)
    error = abs(np.bincount(bins, predicted - observed)).sum() / len(lines)
    print(
        f"{task:<34}{len(lines):>10}{predicted.mean():>10.3f}{observed.mean():>10.3f}{error:>10.3f}"
    )


def print_quantity_errors(lines, backtest):
    daily = aggregate_daily_lines(backtest.training_data.interactions.purchases)
    last = daily.group_by(_PAIR).agg(last=pl.last("quantity"))
    lines = lines.drop_nulls("actual").join(last, on=_PAIR, how="left")
    lines = lines.cast(dict.fromkeys(("quantity", "quantity_low", "quantity_high"), pl.Float64))
    repeats, firsts = lines.drop_nulls("last"), lines.filter(pl.col("last").is_null())
    print(f"\n{'quantity':<34}{'lines':>10}{'exact':>10}{'log error':>10}{'in range':>10}")
    for name, subset, column in (
        ("ordered before: same as last time", repeats, "last"),
        ("ordered before: suggested", repeats, "quantity"),
        ("first time: suggested", firsts, "quantity"),
    ):
        ratios = (subset[column] / subset["actual"]).to_numpy()
        figures = [np.isclose(ratios, 1).mean(), abs(np.log(ratios)).mean()]
        if column == "quantity":
            figures.append(
                subset["actual"].is_between(subset["quantity_low"], subset["quantity_high"]).mean()
            )
        print(f"{name:<34}{len(subset):>10}{''.join(f'{figure:>10.3f}' for figure in figures)}")


def estimate_next_orders(home, backtest):
    """Return the quantities that the gateway suggests for the SKUs of each test order."""
    rows = []
    with start_gateway_process(home) as (_, address), RpcStubs(address) as api:
        for case in backtest.cases["next"]:
            customer_id = case.query.customer_id
            for start in range(0, len(case.labels), MAX_K):
                skus = case.labels[start : start + MAX_K]
                lines = api.Recommend(customer_id=customer_id, candidate_skus=skus, k=MAX_K).items
                rows += (
                    (customer_id, line.sku, line.quantity, line.quantity_low, line.quantity_high)
                    for line in lines
                    if line.quantity_low
                )
    return pl.DataFrame(rows, [*_PAIR, "quantity", "quantity_low", "quantity_high"], orient="row")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--home", type=Path, help="An existing directory to train in, and to keep.")
    options = parser.parse_args()
    data = load_training_data(options.data)
    backtest = Backtest(data, options.cutoff)
    with tempfile.TemporaryDirectory() as directory:
        home = options.home or Path(directory)
        run_canship = partial(run_command, home)
        orders = pl.read_csv(next(options.data.glob("orders.csv*")), infer_schema=False)
        orders.filter(pl.col("ordered_at") < str(options.cutoff)).write_csv(home / "orders.csv")
        run_canship("import", home / "orders.csv", *options.data.glob("items.csv*"))
        print(f"Trained in {run_canship('train')[1]:.0f} s of CPU.")
        basket_lines = [
            (case.query.customer_id, sku)
            for case in backtest.cases["complete"]
            for sku in case.query.basket
        ]
        pl.DataFrame(basket_lines, ["customer_id", "sku"], orient="row").write_csv(
            home / "drafts.csv"
        )
        outputs = {}
        modes = {"next": [], "new": ["--new"], "complete": ["--drafts", home / "drafts.csv"]}
        for task, mode in modes.items():
            run_canship("recommend", "--all", *mode, "--output", home / "lines.csv")
            outputs[task] = pl.read_csv(home / "lines.csv", infer_schema=False)
        next_lines = estimate_next_orders(home, backtest)
    rankings = [dict(lines.group_by("customer_id").agg("sku").rows()) for lines in outputs.values()]

    def look_up_rankings(_past, _cutoff, queries):
        return [
            rankings[2 if query.basket else query.only_new].get(query.customer_id, [])
            for query in queries
        ]

    print_header(backtest)
    print_row("recommend --all", backtest, look_up_rankings)
    print(f"\n{'probability':<34}{'lines':>10}{'predicted':>10}{'observed':>10}{'error':>10}")
    purchases = data.interactions.purchases
    for task, lines in outputs.items():
        print_calibration(task, join_next_orders(lines, backtest, task, purchases))
    print_quantity_errors(join_next_orders(next_lines, backtest, "next", purchases), backtest)


if __name__ == "__main__":
    main()

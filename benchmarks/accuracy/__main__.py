"""Compares the default model with other recommenders, and measures its time.

    python -m benchmarks.accuracy --data DIR --cutoff DATE [--sasrec FILE.json] [--lightgbm]

Each tunable baseline reports the best of a small grid on the test period, which favors it.
"""

import time
from functools import partial
from pathlib import Path

from benchmarks.accuracy import peers
from benchmarks.accuracy.harness import (
    create_parser,
    ignore_progress,
    load_training_data,
    print_header,
    print_row,
)
from canship.core.settings import load_settings
from canship.trainer.evaluation.backtest import Backtest
from canship.trainer.evaluation.baselines import (
    rank_ease,
    rank_gp_top_freq,
    rank_popular_items,
    rank_tifu_knn,
)
from canship.trainer.evaluation.promotion import evaluate_for_promotion
from canship.trainer.trained_model import train_model

PARAMETER_GRIDS = {
    "popular": [rank_popular_items],
    "GP-TopFreq": [rank_gp_top_freq],
    "TIFU-KNN": [
        partial(rank_tifu_knn, decay=decay, neighbor_count=neighbor_count, own_weight=weight)
        for decay in (0.7, 0.95)
        for neighbor_count, weight in ((30, 0.2), (30, 0.5), (300, 0.5))
    ],
    "EASE": [partial(rank_ease, penalty=penalty) for penalty in (100, 1000)],
    "ALS": [
        partial(peers.rank_als, factors=factors, alpha=alpha)
        for factors, alpha in ((8, 2), (16, 2), (128, 5))
    ],
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--sasrec", type=Path, help="The output of sasrec.py for the same data.")
    parser.add_argument("--lightgbm", action="store_true", help="Takes several minutes.")
    options = parser.parse_args()
    data, settings = load_training_data(options.data), load_settings()
    backtest = Backtest(data, options.cutoff)
    print_header(backtest)

    cpu, wall = time.process_time(), time.perf_counter()
    trained = train_model(backtest.training_data, settings, ignore_progress)
    evaluate_for_promotion(trained, settings.model, None, ignore_progress)
    trained.export_files()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    note = f"trained, gated and exported in {cpu:.0f} s of CPU, {wall:.0f} s wall time"
    predictor = trained.build_predictor()
    print_row(settings.model, backtest, predictor.rank_items, note=note)
    for name, methods in PARAMETER_GRIDS.items():
        print_row(name, backtest, *methods)
    if options.sasrec:
        method, training = peers.load_saved_rankings(options.sasrec)
        note = "best at epoch {epochs}, {cpu_seconds:.0f} s of CPU, {wall_seconds:.0f} s wall time"
        print_row("SASRec", backtest, method, note=note.format(**training))
    if options.lightgbm:
        print_row(
            "LightGBM on our features", backtest, peers.build_lightgbm_predictor(trained).rank_items
        )


if __name__ == "__main__":
    main()

"""Shared by the accuracy benchmarks: options, data loading via the importer, and output."""

import argparse
import tempfile
from datetime import date
from pathlib import Path

from canship.core.importer.pipeline import import_paths
from canship.core.settings import Settings, load_settings
from canship.core.store import Store
from canship.core.tables import TABLES, TableGroup
from canship.trainer.data.training_data import TrainingData
from canship.trainer.evaluation.backtest import Backtest, RankingMethod
from canship.trainer.evaluation.comparison import score_method


def create_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="A directory of tables.")
    parser.add_argument("--cutoff", type=date.fromisoformat, required=True)
    return parser


def load_training_data(directory: Path) -> TrainingData:
    """Import every table in `directory` except the supply snapshot, and read the training data."""
    names = {name for name, table in TABLES.items() if table.group is not TableGroup.SUPPLY}
    paths = [path for path in sorted(directory.iterdir()) if path.name.split(".")[0] in names]
    with tempfile.TemporaryDirectory() as home:
        return TrainingData.from_store(import_into_home(home, paths))


def import_into_home(home: str | Path, paths: list[Path], **options: object) -> Settings:
    """Import `paths` into the store of `home`, and return its settings with `options` applied."""
    settings = load_settings(home=home, **options)
    with Store(settings) as store:
        import_paths(store, settings, paths)
    return settings


def print_row(name: str, backtest: Backtest, *methods: RankingMethod, note: str = "") -> None:
    """Print NDCG@10 by task. With several `methods`, print the maximum for each task."""
    results = [score_method(backtest, method) for method in methods]
    best = [max(scores[task].ndcg for scores in results) for task in backtest.cases]
    print(f"{name:<34}{''.join(f'{ndcg:>10.4f}' for ndcg in best)}   {note}", flush=True)


def print_header(backtest: Backtest) -> None:
    print(f"{'NDCG@10':<34}{''.join(f'{task:>10}' for task in backtest.cases)}")
    print(
        f"{'customers':<34}{''.join(f'{count:>10}' for count in backtest.customer_counts.values())}"
    )


def ignore_progress(_: str) -> None:
    pass

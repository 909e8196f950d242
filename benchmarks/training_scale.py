"""The time and memory of `canship train` on a large sample plant, and on a tenth of it.

    python -m benchmarks.training_scale [--scale N] [--keep DIRECTORY]

The default scale has 100,000 SKUs, 100,000 customers and about 10 million lines.
"""

import argparse
import multiprocessing
import tempfile
from datetime import date
from pathlib import Path

from benchmarks.homes import run_command
from canship.cli.sample_data import generate_sample_tables
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import TABLES, TableGroup

TODAY = date(2026, 1, 5)


def populate_store(home, scale):
    """Insert the history and master data directly. Write supply as files, to be imported."""
    tables = generate_sample_tables(TODAY, scale=scale, years=2)
    (home / "supply").mkdir(parents=True)
    with Store(Settings(home=home)) as store, store.begin_write() as transaction:
        for name, table in TABLES.items():
            if table.group is TableGroup.SUPPLY:
                tables[name].write_parquet(home / "supply" / f"{name}.parquet")
            else:
                transaction.insert_rows(table, tables[name])
    print(", ".join(f"{len(tables[name]):,} {name}" for name in ("orders", "items", "customers")))


def measure_training(home):
    """Run `canship train`, and return its CPU seconds."""
    wall, cpu, kib = run_command(home, "train", CANSHIP_TEXT_ENCODER="none")
    print(f"{cpu:.0f} s of CPU and {wall:.0f} s in all, within {kib / 2**20:.1f} GB.")
    return cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=500)
    parser.add_argument("--keep", type=Path, help="Stores the two homes, and reuses existing ones.")
    options = parser.parse_args()
    seconds = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, scale in (("tenth", options.scale / 10), ("whole", options.scale)):
            home = (options.keep or Path(temporary_directory)) / name
            if not home.exists():
                # Use a separate process, so its memory is not attributed to the trainer.
                process = multiprocessing.get_context("spawn").Process(
                    target=populate_store, args=(home, scale)
                )
                process.start()
                process.join()
            seconds.append(measure_training(home))
    print(f"Ten times the data takes {seconds[1] / seconds[0]:.1f} times the CPU.")


if __name__ == "__main__":
    main()

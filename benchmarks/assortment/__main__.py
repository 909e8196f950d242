"""Measures `canship assort` and SKU2Vec.

    python -m benchmarks.assortment fill --data DIR --cutoff DATE --sizes K…
    python -m benchmarks.assortment gap --data DIR
    python -m benchmarks.assortment vectors --data DIR --cutoff DATE [--seeds N] [--ranker]
    python -m benchmarks.assortment scale [--orders N]

DIR contains the tables, in the layout that `canship import` reads.
"""

import argparse
import tempfile
from datetime import date
from pathlib import Path

from benchmarks.assortment.embeddings import compare_embeddings
from benchmarks.assortment.fill_rate import measure_fill_rate, measure_optimality_gap
from benchmarks.assortment.scaling import measure_scaling

COMMANDS = {
    "fill": measure_fill_rate,
    "gap": measure_optimality_gap,
    "vectors": compare_embeddings,
    "scale": measure_scaling,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    subparsers = parser.add_subparsers(dest="command", required=True)
    parsers = {
        name: subparsers.add_parser(name, help=run.__doc__) for name, run in COMMANDS.items()
    }
    for name in ("fill", "gap", "vectors"):
        parsers[name].add_argument("--data", type=Path, required=True)
    for name in ("fill", "vectors"):
        parsers[name].add_argument("--cutoff", type=date.fromisoformat, required=True)
    parsers["fill"].add_argument("--sizes", type=int, nargs="+", default=[250, 500, 1000, 1500])
    parsers["gap"].add_argument("--instances", type=int, default=10)
    parsers["vectors"].add_argument("--seeds", type=int, default=1)
    parsers["vectors"].add_argument("--ranker", action="store_true")
    parsers["scale"].add_argument("--orders", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        COMMANDS[options.command](Path(home), options)


if __name__ == "__main__":
    main()

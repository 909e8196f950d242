"""Runs the speed benchmarks, each in a process of its own.

    python -m benchmarks [NAME...] [--peers-python PATH] [--adventureworks DIR]

Without NAME, the long benchmarks are skipped. Each module also runs alone, with more options:
`python -m benchmarks.serving --help`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Benchmark(NamedTuple):
    module: str
    arguments: tuple[object, ...] = ()
    missing_option: str = ""  # A required option that was not given.
    is_long: bool = False


def define_benchmarks(options: argparse.Namespace, homes: Path) -> dict[str, Benchmark]:
    sample = ("--home", homes / "sample")
    peers = format_option("--peers-python", options.peers_python)
    retail = ("--home", homes / "retail", "--data", options.online_retail, *peers)
    return {
        "serving": Benchmark("serving", (*sample, *peers)),
        "promising": Benchmark(
            "promising", format_option("--adventureworks", options.adventureworks)
        ),
        "quoting": Benchmark("quoting", (options.quoting,), "" if options.quoting else "--quoting"),
        "large-orders": Benchmark("large_orders"),
        "importing": Benchmark("importing", format_option("--postgres", options.postgres)),
        "interfaces": Benchmark("interfaces", sample),
        "snapshot": Benchmark("snapshot_stall"),
        "open-orders": Benchmark("open_orders", is_long=True),
        "retail": Benchmark(
            "serving", retail, "" if options.online_retail else "--online-retail", is_long=True
        ),
        "cold-start": Benchmark("cold_start", is_long=True),
        "console": Benchmark("console", is_long=True),
        "training-scale": Benchmark("training_scale", ("--keep", homes), is_long=True),
        "serving-scale": Benchmark("serving_scale", ("--homes", homes), is_long=True),
        "soak": Benchmark("soak", is_long=True),
    }


def format_option(option: str, value: object) -> tuple[object, ...]:
    return (option, value) if value else ()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peers-python", type=Path, help="Python with MLServer and LitServe.")
    parser.add_argument("--adventureworks", type=Path, help="Directory of its CSV tables.")
    parser.add_argument("--quoting", type=Path, help="Directory of a plant and its quotes.")
    parser.add_argument("--online-retail", type=Path, help="Directory of its CSV tables.")
    parser.add_argument("--postgres", metavar="URL", help="A server for temporary databases.")
    parser.add_argument("--homes", type=Path, help="Directory in which to cache the trained homes.")
    names = ", ".join(define_benchmarks(parser.parse_args([]), Path()))
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmarks = define_benchmarks(options, options.homes or Path(temporary_directory))
        if unknown := set(options.names) - benchmarks.keys():
            parser.error(f"unknown benchmark {min(unknown)!r}; expected one of {names}")
        failed_names = []
        for name in options.names or benchmarks:
            benchmark = benchmarks[name]
            if benchmark.is_long and not options.names:
                print(f"== {name}: skipped; a long benchmark runs only if it is named.")
            elif benchmark.missing_option:
                print(f"== {name}: skipped; it requires {benchmark.missing_option}.")
            elif not run_benchmark(name, benchmark):
                failed_names.append(name)
    if failed_names:
        sys.exit(f"Failed: {', '.join(failed_names)}.")


def run_benchmark(name: str, benchmark: Benchmark) -> bool:
    print(f"\n== {name}", flush=True)
    start = time.perf_counter()
    module = f"benchmarks.{benchmark.module}"
    result = subprocess.run([sys.executable, "-m", module, *map(str, benchmark.arguments)])
    print(f"== {name} took {time.perf_counter() - start:.0f} s", flush=True)
    return not result.returncode


if __name__ == "__main__":
    main()

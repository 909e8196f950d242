"""Days between canship's ship date and the earliest feasible one, on small random plants.

python -m benchmarks.date_gap [--plants COUNT]

The exact solver runs twice: with lots of any size, down to one unit, and with one lot for each SKU.
"""

import argparse
import random
import statistics

from tests.support.exact_dates import generate_small_plant, quote_ship_day, solve_ship_day


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=100)
    quoted_days, any_lot_gaps, single_lot_gaps = [], [], []
    for seed in range(parser.parse_args().plants):
        tables, quantity = generate_small_plant(random.Random(seed))
        day = quote_ship_day(tables, quantity)
        earliest = solve_ship_day(tables, quantity, day)
        assert earliest is not None, f"seed {seed}: canship's ship day {day} is infeasible"
        single_lot_day = solve_ship_day(tables, quantity, day - 1, is_single_lot=True)
        quoted_days.append(day)
        any_lot_gaps.append(day - earliest)
        single_lot_gaps.append(0 if single_lot_day is None else day - single_lot_day)
    print(f"canship: {statistics.mean(quoted_days):.2f} mean days to ship")
    for name, gaps in (("any lots", any_lot_gaps), ("one lot for each SKU", single_lot_gaps)):
        print(
            f"Optimum with {name}: canship is no later on {gaps.count(0)} of {len(gaps)} plants; "
            f"mean gap {statistics.mean(gaps):.2f} days, largest {max(gaps)} "
            f"(seed {gaps.index(max(gaps))})"
        )


if __name__ == "__main__":
    main()

"""Small random plants, and the earliest feasible ship day of one line by integer programming.

A plant has one site that works every day, whole units, no setups, and no open demand. Days are
indexes from today, which has no machine minutes.
"""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import count

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from canship.v1 import promise_pb2 as api
from tests.support.checker.plant import PlantModel, parse_date
from tests.support.in_process_gateway import InProcessGateway
from tests.support.supply_feeds import MONDAY

TODAY = MONDAY.date()
MADE_SKUS = ["TOP", "LEFT", "RIGHT", "CORE"]  # Each is made only of later ones.
BOUGHT_SKUS = ["BAR", "BOLT"]
CENTERS = ["MILL", "LATHE", "BENCH"]
MINUTES_PER_DAY = 120
_INFEASIBLE_STATUS = 2


def generate_small_plant(rng):
    """Return the tables, and the quantity of TOP to order."""
    skus = MADE_SKUS + BOUGHT_SKUS
    tables = {
        "sites": [{"site": "A", "workdays": "Mon Tue Wed Thu Fri Sat Sun"}],
        "items": [
            {"sku": sku, "procurement": "make", "lead_time_days": rng.choice([0, 0, 1, 3])}
            for sku in MADE_SKUS
        ]
        + [
            {"sku": s, "procurement": "buy", "lead_time_days": rng.randint(2, 10)}
            for s in BOUGHT_SKUS
        ],
        "bom": [
            {"parent_sku": sku, "component_sku": part, "quantity": rng.choice([1, 1, 2])}
            for index, sku in enumerate(MADE_SKUS)
            for part in rng.sample(skus[index + 1 :], 2)
        ],
        "routings": [
            {"sku": sku, "step": step, "work_center": center, "run_minutes": rng.randint(1, 6)}
            | {"queue_days": queue_days}
            for sku in MADE_SKUS
            for step, queue_days in enumerate([0, rng.randint(0, 1)][: rng.randint(1, 2)])
            for center in rng.sample(CENTERS, rng.choice([1, 1, 2]))
        ],
        "work_centers": [{"work_center": c, "minutes_per_day": MINUTES_PER_DAY} for c in CENTERS],
        "stock": [
            {"sku": sku, "on_hand": rng.randint(0, 60 if sku in BOUGHT_SKUS else 8)} for sku in skus
        ],
        "receipts": [
            {"sku": rng.choice(skus[1:]), "quantity": rng.randint(1, 20)}
            | {"due_on": TODAY + timedelta(days=rng.randint(1, 8))}
            for _ in range(rng.randint(0, 3))
        ],
        "load": [
            {"work_center": center, "day": TODAY + timedelta(days=day)}
            | {"minutes": rng.randint(1, MINUTES_PER_DAY)}
            for center in CENTERS
            for day in rng.sample(range(1, 10), 4)
        ],
    }
    return tables, rng.randint(10, 30)


def quote_ship_day(tables, quantity):
    """Return canship's ship day for the whole line."""
    with InProcessGateway(MONDAY) as gateway:
        gateway.put_master_data(tables)
        gateway.put_snapshot(tables, MONDAY)
        lines = [{"sku": "TOP", "quantity": str(quantity)}]
        (line,) = gateway.call_rpc("Check", lines=lines, delivery=api.DELIVERY_POLICY_LINE).lines
    return (parse_date(line.schedule[0].ship_date) - TODAY).days


def solve_ship_day(tables, quantity, last_day, is_single_lot=False):
    """Return the earliest ship day up to `last_day`, or None.

    Lots may have any size, down to one unit. With `is_single_lot`, each SKU is made in one lot.
    """
    plant, program = PlantModel(tables), _DailyProgram(last_day + 1)
    shipped, uses, work_by_center = program.add_series(1), defaultdict(list), defaultdict(list)
    uses["TOP"].append((shipped, quantity))
    program.add_constraint(dict.fromkeys(shipped, -1), -1)
    max_quantities = Counter(TOP=quantity)
    for item in tables["items"]:
        sku, lead_time = item["sku"], item["lead_time_days"]
        max_quantity = max_quantities[sku]
        started, ready = program.add_series(max_quantity), program.add_series(max_quantity)
        program.limit_cumulative([(ready, 1)], [(started, 1)], lead_time)
        for row in plant.find_rows("bom", parent_sku=sku):
            uses[row["component_sku"]].append((started, row["quantity"]))
            max_quantities[row["component_sku"]] += max_quantity * row["quantity"]
        routing, previous, events = (
            plant.find_rows("routings", sku=sku),
            [started],
            [[started], [ready]],
        )
        for step in sorted({row["step"] for row in routing}):
            rows, released, finished = [row for row in routing if row["step"] == step], [], []
            for row in rows:
                released.append(program.add_series(max_quantity))
                finished.append(program.add_series(max_quantity))
                worked = program.add_series(MINUTES_PER_DAY, is_integer=False)
                work_by_center[row["work_center"]].append(worked)
                program.limit_cumulative([(worked, 1)], [(released[-1], row["run_minutes"])])
                program.limit_cumulative([(finished[-1], row["run_minutes"])], [(worked, 1)])
            program.limit_cumulative(
                _weigh_equally(released), _weigh_equally(previous), rows[0]["queue_days"]
            )
            previous = finished
            events += [released, finished]
        program.limit_cumulative([(ready, 1)], _weigh_equally(previous))
        if is_single_lot and item["procurement"] == "make":
            for alternatives in events:
                program.allow_one_nonzero([v for series in alternatives for v in series])
        supply = Counter({0: plant.find_row("stock", sku=sku).get("on_hand", 0)})
        for row in plant.find_rows("receipts", sku=sku):
            supply[(row["due_on"] - TODAY).days] += row["quantity"]
        program.limit_cumulative(uses[sku], [(ready, 1)], constants=supply)
    for center, all_series in work_by_center.items():
        for day in range(last_day + 1):
            load = plant.find_rows("load", work_center=center, day=TODAY + timedelta(days=day))
            free_minutes = MINUTES_PER_DAY - sum(row["minutes"] for row in load) if day else 0
            program.add_constraint({series[day]: 1 for series in all_series}, free_minutes)
    return program.minimize_cost(dict(zip(shipped, count())))


def _weigh_equally(all_series):
    return [(series, 1) for series in all_series]


class _DailyProgram:
    """A mixed-integer program. A series is the indexes of one non-negative variable per day."""

    def __init__(self, day_count):
        self._day_count = day_count
        self._upper_bounds, self._integrality, self._rows, self._limits = [], [], [], []

    def add_series(self, upper_bound, is_integer=True):
        return [self._add_variable(upper_bound, is_integer) for _ in range(self._day_count)]

    def add_constraint(self, coefficients, limit):
        """Require that the sum of the variables times their `coefficients` is at most `limit`."""
        self._rows.append(coefficients)
        self._limits.append(limit)

    def limit_cumulative(self, left, right, lag=0, constants=None):
        """Require that the total of `left` by each day is at most that of `right`, `lag` days
        before, plus the `constants` up to that day. Both are lists of (series, weight)."""
        for day in range(self._day_count):
            row = {v: weight for series, weight in left for v in series[: day + 1]}
            row |= {v: -weight for series, weight in right for v in series[: max(0, day + 1 - lag)]}
            self.add_constraint(row, sum(n for d, n in (constants or {}).items() if d <= day))

    def allow_one_nonzero(self, variables):
        selectors = [self._add_variable(1, True) for _ in variables]
        for variable, selector in zip(variables, selectors, strict=True):
            self.add_constraint({variable: 1, selector: -self._upper_bounds[variable]}, 0)
        self.add_constraint(dict.fromkeys(selectors, 1), 1)

    def minimize_cost(self, costs):
        """Return the lowest total of `costs`, by variable, or None if there is no solution."""
        entries = [(index, *item) for index, row in enumerate(self._rows) for item in row.items()]
        rows, columns, values = zip(*entries, strict=True)
        matrix = coo_array((values, (rows, columns)), (len(self._rows), len(self._upper_bounds)))
        result = milp(
            np.array([costs.get(variable, 0) for variable in range(matrix.shape[1])]),
            constraints=LinearConstraint(matrix.tocsr(), ub=self._limits),
            integrality=self._integrality,
            bounds=Bounds(0, self._upper_bounds),
        )
        if result.status == _INFEASIBLE_STATUS:
            return None
        assert result.success, result.message
        return round(result.fun)

    def _add_variable(self, upper_bound, is_integer):
        self._upper_bounds.append(upper_bound)
        self._integrality.append(is_integer)
        return len(self._upper_bounds) - 1

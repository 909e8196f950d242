"""The CPU of a Check of many lines that share parts, beside one of a tenth of the lines.

python -m benchmarks.large_orders
"""

import argparse
import time

from tests.support.large_orders import SHAPES, build_plant, build_request_lines
from tests.support.plant import PlantDriver


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    counts = (options.lines // 10, options.lines)
    for shape in SHAPES:
        with PlantDriver(**build_plant(shape, options.lines, part_count=25)) as plant:
            seconds = [float("inf")] * len(counts)
            for _ in range(options.rounds):
                for index, count in enumerate(counts):
                    request = plant.build_request("Check", lines=build_request_lines(count))
                    start = time.process_time()
                    reply = plant.send_request("Check", request)
                    seconds[index] = min(seconds[index], time.process_time() - start)
                    assert all(line.unmet_quantity == "0" for line in reply.lines)
        small, large = seconds
        print(f"{shape}: {small:.2f} s and {large:.2f} s, {large / small:.1f}×", flush=True)


if __name__ == "__main__":
    main()

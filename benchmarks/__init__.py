"""The benchmarks. docs/measurements.md says how to run them."""

import os

# Benchmarks write synthetic data and holds, so they must not inherit a production store URL.
os.environ.pop("CANSHIP_STORE_URL", None)

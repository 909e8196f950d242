"""Available to promise: inventory positions, projected balances and work-center load."""

"""Benchmarks of the order-timing model, the demand forecast and shortages."""

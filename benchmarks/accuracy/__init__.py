"""Accuracy benchmarks: comparisons with other recommenders, and ablations."""

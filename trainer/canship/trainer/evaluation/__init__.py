"""Offline evaluation: backtests on the orders after a cutoff, and the promotion gate."""

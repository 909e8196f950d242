"""Benchmarks of assortment planning and SKU2Vec. `__main__` lists the commands."""

"""Per-item feature tables, built from all interactions before a cutoff."""

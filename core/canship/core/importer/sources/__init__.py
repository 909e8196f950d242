"""Discovers the files of an import and loads them as validated batches."""

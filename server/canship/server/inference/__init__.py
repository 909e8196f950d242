"""Model inference: on Triton, or in-process from the same files."""

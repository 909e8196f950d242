"""Validation of cells, rows and tables. Errors reach gRPC callers, so they name no CLI flag."""

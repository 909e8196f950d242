"""Soak and data volume tests of the gateway."""

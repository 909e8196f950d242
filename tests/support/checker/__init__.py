"""Verifies promises from the input tables and API messages only. Imports no engine code."""

"""Converts a sheet's locale- and ERP-specific cells to canonical text."""

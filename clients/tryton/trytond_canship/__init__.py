"""Tryton module for canship. `tryton.cfg` registers its models."""

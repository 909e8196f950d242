"""Opportunities, the demand forecast and shortages. One thread uses these classes."""

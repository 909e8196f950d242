"""Assortment planning: the SKUs with which a forward warehouse fills the most orders in full."""

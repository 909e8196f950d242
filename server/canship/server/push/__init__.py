"""Delivers stored promise events to subscribers and webhooks."""

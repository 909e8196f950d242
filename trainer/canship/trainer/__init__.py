"""Trains, evaluates and exports the models."""

"""Cold start: models that adapt to a new customer's first lines and events at inference time."""

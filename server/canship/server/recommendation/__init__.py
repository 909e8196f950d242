"""From a query to recommended lines: features, scores, then the availability filter."""

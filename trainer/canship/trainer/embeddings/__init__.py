"""Item, customer and text embeddings, which are learned before the ranking network."""

"""Compares auto-encoder and random initialization of id embeddings, over several seeds."""

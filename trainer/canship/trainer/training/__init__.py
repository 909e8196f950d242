"""Training examples, the dataset built from them, and the training loop."""

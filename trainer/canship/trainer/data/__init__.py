"""The training data: loading, indexing, temporal splits and ranking tasks."""

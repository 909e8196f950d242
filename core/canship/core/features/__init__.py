"""Model inputs: interactions, customer histories and their encoding as tensors."""

"""Model artifacts that the trainer and the server share: bundles and tensor signatures."""

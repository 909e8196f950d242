"""Installs and launches Triton on a model repository, without a container."""

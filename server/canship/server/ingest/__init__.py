"""Validates and stores the commands of IngestService."""

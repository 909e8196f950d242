"""File formats: each reader returns sheets of text cells."""

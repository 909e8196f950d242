"""Code shared by the trainer and the server: tables, store, settings and bundles."""

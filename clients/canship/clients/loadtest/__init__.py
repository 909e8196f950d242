"""A bounded load test of a gateway, with the RPC mix of a sales application."""

"""The order-timing and demand models: their networks, training and backtests."""

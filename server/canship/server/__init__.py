"""The gateway: recommendation, order promising, inference and their transports."""

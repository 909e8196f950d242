"""The web console: static files that call the JSON API."""

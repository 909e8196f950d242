"""The API's calls, free of any transport: each method takes a request and returns its reply."""

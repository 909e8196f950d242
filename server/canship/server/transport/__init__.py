"""The transports: gRPC, and JSON over HTTP, behind one dispatcher."""

"""JSON over HTTP, in front of the same handlers as gRPC."""

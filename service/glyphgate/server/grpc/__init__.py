"""The gRPC services: our own API, and the Open Inference Protocol."""

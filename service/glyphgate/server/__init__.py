"""The gRPC and HTTP server around the pipeline."""

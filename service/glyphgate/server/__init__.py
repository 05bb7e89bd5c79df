"""The gRPC server around the classifiers."""

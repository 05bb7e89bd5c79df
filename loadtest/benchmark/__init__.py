"""glyphgate beside Triton and MLServer, on the same cores and texts."""

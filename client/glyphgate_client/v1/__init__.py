"""Generated from `protos/glyphgate/v1` by `make stubs`."""

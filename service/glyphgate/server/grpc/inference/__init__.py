"""Generated from `protos/inference` by `make stubs`."""

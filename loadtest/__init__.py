"""Load tests, benchmarks and the soak. They run from a clone, and are not in the wheel."""

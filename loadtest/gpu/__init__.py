"""The benchmark of a GPU beside its host's CPU. See docs/gpu.md."""

"""The character encoder. It runs on PyTorch 1.12.1 and on current releases."""

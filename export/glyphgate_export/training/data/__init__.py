"""The rows of a run: checking, encoding, batching and augmenting them."""

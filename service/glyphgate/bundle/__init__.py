"""A model's folder: its manifest, how it is loaded, its fingerprints and its task."""

"""Looks inside a trained encoder."""

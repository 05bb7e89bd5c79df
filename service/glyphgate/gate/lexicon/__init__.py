"""Weighted phrases: their file, and finding them in texts."""

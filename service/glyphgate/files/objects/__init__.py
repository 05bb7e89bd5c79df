"""Rows that are objects with keys: those of JSON and Parquet."""

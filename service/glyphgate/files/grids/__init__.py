"""Rows that are cells under a header: those of CSV, TSV and workbooks."""

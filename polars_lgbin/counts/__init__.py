"""Rows to counts of their distinct values, on arrays."""

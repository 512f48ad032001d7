"""Polars columns to arrays, and back."""

"""Columns to fitted bins: which counting feeds which rule."""

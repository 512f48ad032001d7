"""Exact fits on data that is read in batches, on one machine or many."""

"""Greedy."""

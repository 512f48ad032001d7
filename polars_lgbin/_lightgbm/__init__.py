"""Lightgbm."""

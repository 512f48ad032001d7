"""Whole frames: what to fit, the fitted bins, and applying them."""

"""A model and rows to each bin's totals, and those to fewer bins."""

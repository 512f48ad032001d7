"""A trained LightGBM model to the bins that it can tell apart."""

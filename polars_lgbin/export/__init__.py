"""Fitted bins in other forms: JSON, SQL, built-in Polars, and LightGBM's forced bins."""

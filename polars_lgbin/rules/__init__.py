"""The binning rules, on arrays. Nothing here knows Polars."""

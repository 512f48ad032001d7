"""Fit bins to columns that are in memory. Start with `frames`, or for one column with `numbers`.

- `plan`: the user's options, checked, and the model that a result becomes.
- `frames`, `rows`: a frame's columns and segments, and which rows take part.
- `in_queries`: the same for the groups of a query, with the options of `bin` and `bucketize`.
- `numbers`: which way a numeric column is counted. `few_values` is one of them.
- `rounding`: cuts at round numbers.
- `categories`, `splits`: which categories get a bin, and how a tree would split them.
"""

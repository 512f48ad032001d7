"""Apply fitted bins to rows.

- `appliers`: to columns and frames. Start here. `finders` does their search.
- `native`, `one_row`: in Polars' own expressions, and in plain Python. Both search in `steps`.
"""

"""`Binner.merge`: join a column's fine bins, its *prebins*, into the best few.

- `merge`: measures the rows, and says which prebins may join and in what order. Start here.
- `chance`: tests whether a column tells anything at all.
- `search`: prepares the exact search, which runs in `_kernels.joins`. `tests/brute_force.py` has
  the same rule in plain form.
- `scorecard`: turns weights of evidence into points.
"""

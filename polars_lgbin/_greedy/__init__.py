"""The steps around the greedy rule, on arrays. The rule itself is in `_kernels.walk`.

- `counts`, `weights`: counting by sorting, and weights that add up exactly.
- `cuts`: the step from counts to bounds.
- `lightgbm`: what the LightGBM library does to a column before the rule sees it.
"""

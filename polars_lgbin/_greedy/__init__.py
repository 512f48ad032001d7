"""The greedy rule, on arrays. Start with `walk`.

- `walk`: the rule itself.
- `cells`: the counts that it reads, and how it looks inside them.
- `counts`, `weights`: counting by sorting, and weights that add up exactly.
- `cuts`: the step from counts to bounds.
- `lightgbm`: what the LightGBM library does to a column before the rule sees it.
"""

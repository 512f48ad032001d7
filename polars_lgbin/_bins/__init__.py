"""What a bin is, as immutable data. Every fit builds this model, and every output reads it.

    value -> matcher -> member -> layout -> bin -> output table

- `model`: a column's bins and a frame's. Start here.
- `ranges`, `categories`: the two matchers. `numbers` holds the bounds, and `segments` the keys.
- `layout`: which bin each member is in.
- `totals`: what measured rows add up to in each member.
- `outputs`, `labels`, `values`: what a row can get for its bin, such as a label or a WoE.
- `edits`: models from what users type, and new models from old.
"""

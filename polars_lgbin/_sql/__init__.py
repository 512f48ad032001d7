"""The transform in SQL.

`query` writes a CASE for each column, and `dialects` spells it for an engine.
"""

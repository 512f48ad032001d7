"""Save a Binner as JSON, and load any that was ever saved. docs/format.md describes the format.

`document` handles the whole file, `columns` each column's fields, and `values` types and values.
`migrations` brings older versions up to today's.
"""

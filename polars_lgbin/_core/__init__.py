"""What every feature stands on. Nothing here knows what a bin is.

- `arrays`, `threads`: NumPy arrays in groups, and our threads.
- `dtypes`, `floats`, `series`, `lookup`: Polars columns as arrays, and back.
- `inputs`, `pandas`: checks of what users pass.
- `callbacks`, `batches`: Python inside a Polars query, and passes over data that is read in parts.
- `files`, `forks`: safe writes, and processes that Polars cannot run in.
"""

"""What every feature stands on. Nothing here knows what a bin is.

- `arrays`, `threads`, `kernels`: NumPy arrays in groups, our threads, and all use of Numba.
- `dtypes`, `floats`, `series`, `lookup`: Polars columns as arrays, and back.
- `inputs`, `pandas`: checks of what users pass.
- `callbacks`, `batches`: Python inside a Polars query, and passes over data that is read in parts.
- `grid`: where a value roughly lies, without a search.
- `files`, `forks`: safe writes, and processes that Polars cannot run in.
"""

"""Work with the LightGBM library's own files, without importing it.

`params` reads its parameters and forced bins. `model_file` reads a trained model, and `boosters`
makes bins of that. The library's binning rule is in `_greedy`.
"""

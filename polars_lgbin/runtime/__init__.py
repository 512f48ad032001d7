"""What every layer runs on: array types, the compiler and threads."""

"""A model and a column to each row's bin, and from there to any output."""

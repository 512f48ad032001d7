"""What a bin is, as immutable data. Every fit builds this model, and every output reads it.

value -> matcher (ranges or categories) -> layout (the final bin) -> output table
"""

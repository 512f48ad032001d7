"""Fitted bins and a column to each row's bin."""

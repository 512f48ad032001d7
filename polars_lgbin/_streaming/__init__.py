"""Exact fits of data that is too large to hold, in a few passes on one machine or many.

`passes` decides what each pass must find out. The first ones, in `reading`, count distinct values
or else cells of values. The later ones, in `refine`, look inside the cells that a cut falls in.
"""

from .common cimport Floats, FloatsOut, Indices, Int, Void

cdef Int stream_length(Indices cells) except? -1 nogil
cdef Void clear_tally(FloatsOut table) except? -1 nogil
cdef Void add_rows(Floats values, Floats weights, Indices cells, FloatsOut table) except? -1 nogil

from .common cimport FloatsOut, Int, IntsOut, Void

cdef class FloatColumn:
    cdef list chunks
    cdef IntsOut addresses, starts

    cdef Void read(self, Int start, FloatsOut out) except? -1 nogil

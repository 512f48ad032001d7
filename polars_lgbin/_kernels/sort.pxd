from .common cimport FloatsOut, Int

cdef Int sort_rows(FloatsOut values, FloatsOut weights, Int start, Int stop, double total) except? -1 nogil

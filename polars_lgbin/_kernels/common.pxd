# The types and sizes that kernels share. .ci/stubs has the same names for mypy.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

ctypedef Py_ssize_t Int
ctypedef int32_t Int32
ctypedef uint32_t UInt32
ctypedef uint64_t UInt64
ctypedef float Float32
ctypedef double Float64
ctypedef bint Bool
# A function with no result returns this. With C's void, each call would take the GIL to look for an
# exception.
ctypedef int Void

# Contiguous arrays. Only those that end in `Out` or `Rows` can be written to.
ctypedef const double[::1] Floats
ctypedef double[::1] FloatsOut
ctypedef const int64_t[::1] Ints
ctypedef int64_t[::1] IntsOut
ctypedef const uint32_t[::1] Indices
ctypedef uint32_t[::1] IndicesOut
ctypedef const uint8_t[::1] Flags
ctypedef uint8_t[::1] FlagsOut
ctypedef double[:, ::1] FloatRows
ctypedef uint32_t[:, ::1] IndexRows

# Write one field and read the other, to get a float's bits or back.
cdef union Bits32:
    float value
    int32_t bits

cdef union Bits64:
    double value
    uint64_t bits

cdef enum:
    # A grid's centre is often the commonest value, such as zero. Its rows take turns among this
    # many cells, as a processor stalls if it adds to one count twice in a row.
    CENTRE_CELLS = 8
    # A grid has at most this many cells more than were asked for: the centre's, two at each end,
    # and that of NaN.
    EXTRA_CELLS = CENTRE_CELLS + 5
    MOST_PIECES = 256
    # So many rows go through several simple loops in turn, in place of one long loop. The compiler
    # can then vectorise some of them, and the processor can overlap the steps of the others.
    STRIDE = 16384
    SHORT_STRIDE = 1024
    # `sort_rows` needs this much space after its rows.
    SPARE_ROWS = 48
    # 2**16 over the golden ratio. Multiplying by it scatters neighbouring integers over 16 bits.
    SCATTER = 40503

# A tally has these four numbers for each cell.
cdef enum:
    LOW, HIGH, ROWS, WEIGHT

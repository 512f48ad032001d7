"""Read Series as Float64, and hand arrays back as Series, through Arrow's C interface.

That is public and copies nothing. Polars' own conversions take several calls for a column with
nulls, hold the GIL between them, and import `numpy.ma` on first use, which takes longer than most
fits. This is the only file with pointers, so bounds checks do not cover it.
"""

from typing import Any

import cython
import numpy as np
from cython import address, cast, cclass, cfunc, exceptval, final, nogil
from cython.cimports.cpython.pycapsule import PyCapsule_GetPointer, PyCapsule_New
from cython.cimports.cpython.pythread import (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from cython.cimports.cpython.ref import Py_DECREF, Py_INCREF
from cython.cimports.libc.math import NAN
from cython.cimports.polars_lgbin._kernels.arrow_abi import (
    ArrowArray,
    ArrowArrayStream,
    ArrowSchema,
    Number,
    Py_AddPendingCall,
    Py_IsInitialized,
)
from cython.cimports.polars_lgbin._kernels.common import (
    Bits64,
    Bool,
    FlagsOut,
    Float64,
    FloatsOut,
    Indices,
    Int,
    Ints,
    UInt32,
    UInt64,
    Void,
)

# Floats of this size are whole numbers, one apart.
_DROPS_FRACTIONS = cython.declare(cython.const[Float64], 1.5 * 2.0**52)
_WIDEST_IN_A_FLOAT = cython.declare(cython.const[Int], 2**53)
_TICKS_PER_SECOND = {b"m": 10**3, b"u": 10**6, b"n": 10**9}


@final
@cclass
class FloatColumn:
    """Series end to end, read as Float64, with NaN for null and with times in seconds."""

    def __init__(self, columns: list[Any]) -> None:
        """Each must hold Booleans, times, integers of up to 64 bits, Float32 or Float64."""
        self.chunks = []
        schema = cython.declare(ArrowSchema)
        for column in columns:
            capsule = column.__arrow_c_stream__()
            stream = cast(
                cython.pointer[ArrowArrayStream],
                PyCapsule_GetPointer(capsule, b"arrow_array_stream"),
            )
            if stream.get_schema(stream, address(schema)):
                raise RuntimeError(stream.get_last_error(stream).decode())
            # A Categorical's format is only that of its codes.
            code: bytes = schema.format
            if schema.dictionary:
                code = b"dictionary"
            schema.release(address(schema))
            while True:
                chunk: _Chunk = _Chunk(code)
                if stream.get_next(stream, address(chunk.array)):
                    raise RuntimeError(stream.get_last_error(stream).decode())
                if not chunk.array.release:  # That marks the end.
                    break
                self.chunks.append(chunk)
        # A list cannot be read without the GIL, so keep each chunk's address and first row too.
        size = len(self.chunks)
        self.addresses, self.starts = np.empty(size, np.int64), np.zeros(size + 1, np.int64)
        for at in range(size):
            chunk = self.chunks[at]
            self.addresses[at] = cast(Int, cast(cython.p_void, chunk))
            self.starts[at + 1] = self.starts[at] + chunk.array.length

    def __len__(self) -> Int:
        return self.starts[len(self.addresses)]

    def read_into(self, start: Int, out: FloatsOut) -> None:
        with nogil:
            self.read(start, out)

    @cfunc
    @nogil
    @exceptval(-1)
    def read(self, start: Int, out: FloatsOut) -> Void:
        """Fill `out` with the rows from `start` on."""
        stop, size = start + len(out), len(self.addresses)
        if start < 0 or stop > self.starts[size]:
            raise IndexError("the rows lie outside the column")
        at: Int = 0
        while size > 1:  # Find the last chunk that does not begin after `start`.
            at += size // 2 * (self.starts[at + size // 2] <= start)
            size -= size // 2
        row = start
        while row < stop:
            end: Int = min(stop, self.starts[at + 1])
            cast(_Chunk, cast(cython.p_void, self.addresses[at])).read(
                row - self.starts[at], out[row - start : end - start]
            )
            row, at = end, at + 1


@final
@cclass
class _Chunk:
    array: ArrowArray
    kind: cython.char
    """Arrow's letter for the type of the stored values."""
    is_date: Bool
    ticks_per_second: Int

    def __init__(self, code: bytes) -> None:
        if code == b"tdD":
            code, self.is_date = b"i", True
        elif code.startswith(b"t"):
            code, self.ticks_per_second = b"l", _TICKS_PER_SECOND[code[2:3]]
        if len(code) != 1 or code not in b"bcCsSiIlLfg":
            raise TypeError(f"Arrow's type {code.decode()!r} cannot be read as Float64")
        self.kind = code[0]

    def __dealloc__(self) -> None:
        if self.array.release:
            self.array.release(address(self.array))

    @cfunc
    @nogil
    @exceptval(-1)
    def read(self, start: Int, out: FloatsOut) -> Void:
        first, data = self.array.offset + start, self.array.buffers[1]
        if self.ticks_per_second:
            _to_seconds(cast(cython.p_longlong, data) + first, self.ticks_per_second, out)
        elif self.kind == b"b":
            for row in range(len(out)):
                out[row] = cast(cython.p_uchar, data)[(first + row) >> 3] >> ((first + row) & 7) & 1
        elif self.kind == b"c":
            _widen(cast(cython.p_schar, data) + first, out)
        elif self.kind == b"C":
            _widen(cast(cython.p_uchar, data) + first, out)
        elif self.kind == b"s":
            _widen(cast(cython.p_short, data) + first, out)
        elif self.kind == b"S":
            _widen(cast(cython.p_ushort, data) + first, out)
        elif self.kind == b"i":
            _widen(cast(cython.p_int, data) + first, out)
        elif self.kind == b"I":
            _widen(cast(cython.p_uint, data) + first, out)
        elif self.kind == b"l":
            _widen(cast(cython.p_longlong, data) + first, out)
        elif self.kind == b"L":
            _widen(cast(cython.p_ulonglong, data) + first, out)
        elif self.kind == b"f":
            _widen(cast(cython.p_float, data) + first, out)
        else:
            _widen(cast(cython.p_double, data) + first, out)
        if self.is_date:
            for row in range(len(out)):
                out[row] *= 86_400
        if self.array.null_count and self.array.buffers[0]:
            _blank_nulls(cast(cython.p_uchar, self.array.buffers[0]), first, out)


@cfunc
@nogil
def _widen(stored: cython.pointer[Number], out: FloatsOut) -> Void:
    for row in range(len(out)):
        out[row] = stored[row]


@cfunc
@nogil
def _blank_nulls(validity: cython.p_uchar, first: Int, out: FloatsOut) -> Void:
    # The bits of 56 rows fit into a word, wherever in a byte they begin.
    for block in range((len(out) + 55) // 56):
        start, skipped = 56 * block, first & 7
        rows: Int = min(56, len(out) - start)
        bits: UInt64 = 0
        for byte in range((skipped + rows + 7) // 8):
            bits |= cast(UInt64, validity[(first + start) // 8 + byte]) << 8 * byte
        bits >>= skipped
        for row in range(rows):
            # Choose by a mask, as a processor cannot predict which rows are null.
            value, null_mask = Bits64(value=out[start + row]).bits, (bits >> row & 1) - 1
            changes = (value ^ Bits64(value=NAN).bits) & null_mask
            out[start + row] = Bits64(bits=value ^ changes).value


def to_seconds(ticks: Ints, per_second: Int) -> Any:
    """Divide with correct rounding, so that an instant is the same float in every unit."""
    seconds = np.empty(len(ticks))
    if len(ticks):
        _to_seconds(cast(cython.p_longlong, address(ticks[0])), per_second, seconds)
    return seconds


@cfunc
@nogil
def _to_seconds(ticks: cython.p_longlong, per_second: Int, seconds: FloatsOut) -> Void:
    first_tick, divisor = ticks[0] if len(seconds) else 0, cast(Float64, per_second)
    too_large: UInt64 = 0
    # Most processors convert an Int64 to a float one at a time. Adding a small integer to the bits
    # of a large float does the same in a vector instruction. So this loop converts each tick's
    # distance from the first, and notes whether any was too large for that.
    for row in range(len(seconds)):
        offset: UInt64 = cast(UInt64, ticks[row]) - first_tick
        too_large |= (offset + _WIDEST_IN_A_FLOAT // 4) >> 52
        too_large |= (cast(UInt64, ticks[row]) + _WIDEST_IN_A_FLOAT) >> 54
        large = Bits64(bits=offset + Bits64(value=_DROPS_FRACTIONS).bits).value
        seconds[row] = (large - _DROPS_FRACTIONS + first_tick) / divisor
    if too_large:
        for row in range(len(seconds)):
            tick = ticks[row]
            # The whole seconds of a large tick go first, which leaves a rest that a float holds.
            is_small: Bool = -_WIDEST_IN_A_FLOAT <= tick <= _WIDEST_IN_A_FLOAT
            whole = 0 if is_small else cast(Int, tick * (1 / divisor))
            seconds[row] = whole + cast(Int, tick - cast(UInt64, whole) * per_second) / divisor


# The arrays that Polars is done with, as a linked list, which only a thread with the GIL can free.
_last_returned = cython.declare(cython.p_void, cython.NULL)
_returned_lock = cython.declare(PyThread_type_lock, PyThread_allocate_lock())


@final
@cclass
class LentArray:
    """An array of UInt32 that `pl.Series` can take, once. The Series then keeps it alive."""

    values: Indices
    validity: FlagsOut
    buffers: cython.p_void[2]
    schema: ArrowSchema
    array: ArrowArray
    returned_before: cython.p_void

    def __init__(self, values: Indices, null: UInt32, has_nulls: Bool) -> None:
        """If it `has_nulls`, those are the rows that hold the number `null`."""
        _free_returned(cython.NULL)
        self.values = values
        self.buffers[1] = cast(cython.p_void, address(values[0]) if len(values) else cython.NULL)
        if has_nulls:
            self.validity = np.zeros(len(values) // 8 + 1, np.uint8)
            self.buffers[0] = address(self.validity[0])
            with nogil:
                _mark_valid(values, null, self.validity)
            self.array.null_count = -1  # That leaves the counting to Polars.
        self.schema.format, self.schema.name = b"I", b""
        self.schema.flags = 2  # It may hold nulls.
        self.array.length, self.array.n_buffers = len(values), 2
        self.array.buffers = cast(cython.pointer[cython.p_const_void], self.buffers)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        self.schema.release, self.array.release = _release_schema, _release_array
        self.array.private_data = cast(cython.p_void, self)
        Py_INCREF(self)
        return (
            PyCapsule_New(address(self.schema), b"arrow_schema", cython.NULL),
            PyCapsule_New(address(self.array), b"arrow_array", cython.NULL),
        )


@cfunc
@nogil
def _mark_valid(values: Indices, null: UInt32, validity: FlagsOut) -> Void:
    """Set the bit of each row that is not null."""
    whole = len(values) // 8
    for byte in range(whole):
        bits: UInt32 = 0
        for bit in range(8):
            bits |= cast(UInt32, values[8 * byte + bit] != null) << bit
        validity[byte] = bits
    for row in range(8 * whole, len(values)):
        validity[whole] |= (values[row] != null) << (row & 7)


@cfunc
@nogil
@exceptval(check=False)
def _release_schema(schema: cython.pointer[ArrowSchema]) -> cython.void:
    schema.release = cython.NULL


@cfunc
@nogil
@exceptval(check=False)
def _release_array(array: cython.pointer[ArrowArray]) -> cython.void:
    """Polars calls this from any thread, perhaps while another holds the GIL and waits for it.

    So it must not take the GIL. It leaves the array for Python's main thread to free.
    """
    global _last_returned
    owner, array.release = array.private_data, cython.NULL
    PyThread_acquire_lock(_returned_lock, WAIT_LOCK)
    before, _last_returned = _last_returned, owner
    cast(LentArray, owner).returned_before = before
    PyThread_release_lock(_returned_lock)
    # If this request is refused, or the main thread is busy, the next `LentArray` frees it.
    if not before and Py_IsInitialized():
        Py_AddPendingCall(_free_returned, cython.NULL)


@cfunc
@exceptval(check=False)
def _free_returned(_: cython.p_void) -> cython.int:
    global _last_returned
    PyThread_acquire_lock(_returned_lock, WAIT_LOCK)
    owner, _last_returned = _last_returned, cython.NULL
    PyThread_release_lock(_returned_lock)
    while owner:
        lent: LentArray = cast(LentArray, owner)
        owner = lent.returned_before
        Py_DECREF(lent)
    return 0

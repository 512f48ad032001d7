# The names of polars_lgbin/_kernels/common.pxd.

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Int: TypeAlias = int
Int32: TypeAlias = int
UInt32: TypeAlias = int
UInt64: TypeAlias = int
Float32: TypeAlias = float
Float64: TypeAlias = float
Bool: TypeAlias = bool | int
Void: TypeAlias = None

Floats: TypeAlias = NDArray[np.float64]
FloatsOut: TypeAlias = Floats
Ints: TypeAlias = NDArray[np.int64]
IntsOut: TypeAlias = Ints
Indices: TypeAlias = NDArray[np.uint32]
IndicesOut: TypeAlias = Indices
Flags: TypeAlias = NDArray[np.bool_]
FlagsOut: TypeAlias = Flags
FloatRows: TypeAlias = Floats
IndexRows: TypeAlias = Indices

class Bits64:
    value: float
    bits: int
    def __init__(self, *, value: float = ..., bits: int = ...) -> None: ...

Bits32: TypeAlias = Bits64

CENTRE_CELLS: int
EXTRA_CELLS: int
MOST_PIECES: int
STRIDE: int
SHORT_STRIDE: int
SPARE_ROWS: int
SCATTER: int
LOW: int
HIGH: int
ROWS: int
WEIGHT: int

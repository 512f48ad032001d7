from math import isfinite as isfinite
from math import isinf as isinf
from math import isnan as isnan
from math import log as log
from math import log10 as log10
from math import nextafter as nextafter
from math import sqrt as sqrt

INFINITY: float
NAN: float

def ceil(value: float) -> float: ...
def floor(value: float) -> float: ...
def rint(value: float) -> float: ...

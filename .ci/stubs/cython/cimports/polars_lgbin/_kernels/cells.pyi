from polars_lgbin._kernels.cells import *

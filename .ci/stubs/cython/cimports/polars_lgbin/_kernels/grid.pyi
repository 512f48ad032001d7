from polars_lgbin._kernels.grid import *

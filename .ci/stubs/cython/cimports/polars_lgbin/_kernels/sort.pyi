from polars_lgbin._kernels.sort import *

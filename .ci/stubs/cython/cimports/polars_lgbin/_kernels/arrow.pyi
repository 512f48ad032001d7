from polars_lgbin._kernels.arrow import *

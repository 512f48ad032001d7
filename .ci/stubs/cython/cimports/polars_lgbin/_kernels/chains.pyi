from polars_lgbin._kernels.chains import *

from polars_lgbin._kernels.tally import *

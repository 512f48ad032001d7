"""How far apart two sets of counts are: the weight of evidence, information value and PSI."""

from typing import Any

import numpy as np

from polars_lgbin.runtime.jit import helper


@helper
def divergence(
    first: Any, second: Any, first_whole: Any, second_whole: Any, first_row: Any, second_row: Any
) -> tuple[Any, Any]:
    """The log ratio of a bin's two shares, and its part of their symmetric divergence.

    A count of 0 beside one that is not counts as half a row, but never as the larger share of the
    two. The last arguments are the weights of one row. All are numbers, or arrays of them.
    """
    top, bottom = first / first_whole, second / second_whole
    top, bottom = (
        top + (first == 0) * np.minimum(0.5 * first_row / first_whole, bottom),
        bottom + (second == 0) * np.minimum(0.5 * second_row / second_whole, top),
    )
    ratio = np.log(top / bottom)
    return ratio, (top - bottom) * ratio

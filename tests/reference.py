"""The greedy rule, written for clarity alone, to hold the package against."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter

import numpy as np


def midpoint(a, b):
    middle = (a + b) / 2
    if math.isinf(middle):
        middle = a / 2 + b / 2
    return middle if a <= middle < b else a


def greedy_cuts(values, counts, max_bin, min_data):
    cuts, held = [], 0
    if len(values) <= max_bin:
        for i in range(len(values) - 1):
            held += counts[i]
            if held >= min_data:
                cuts.append(midpoint(values[i], values[i + 1]))
                held = 0
        return cuts
    total = sum(counts)
    if min_data > 0:
        max_bin = max(1, min(max_bin, total // min_data))
    heavy = [count >= total / max_bin for count in counts]
    bins = max_bin - sum(heavy)
    rows = sum(count for count, is_heavy in zip(counts, heavy, strict=True) if not is_heavy)
    with np.errstate(all="ignore"):
        target = np.float64(rows) / bins
        for i in range(len(values) - 1):
            if len(cuts) == max_bin - 1:
                break
            held += counts[i]
            rows -= 0 if heavy[i] else counts[i]
            if heavy[i] or held >= target or (heavy[i + 1] and held >= max(1, target / 2)):
                cuts.append(midpoint(values[i], values[i + 1]))
                held = 0
                if not heavy[i]:
                    bins -= 1
                    target = np.float64(rows) / bins
    return cuts


def is_missing(value):
    return value is None or math.isnan(value)


def greedy_bounds(column, max_bin, min_data=3, forced=()):
    counter = Counter(value for value in column if not is_missing(value))
    values = sorted(counter)
    fences = [*sorted(forced), math.inf]
    free = left = max_bin - len(fences)
    cuts, start = [], 0
    for fence in fences:
        stop = len(values) if fence == math.inf else bisect_right(values, fence)
        counts = [counter[value] for value in values[start:stop]]
        due = math.floor(sum(counts) * free / max(1, counter.total()) + 0.5)
        extra = left if fence == math.inf else min(left, due)
        found = greedy_cuts(values[start:stop], counts, extra + 1, min_data)
        cuts += found
        left -= len(found)
        start = stop
    return sorted({*cuts, *fences})


def bins_of(column, bounds):
    return [None if is_missing(value) else bisect_left(bounds, value) for value in column]

"""The merging rule by trying every set of cuts, in exact fractions where it can."""

import math
from fractions import Fraction
from itertools import combinations, pairwise


def information(non_events, events, all_non_events, all_events):
    good, bad = non_events / all_non_events, events / all_events
    good, bad = good or min(0.5 / all_non_events, bad), bad or min(0.5 / all_events, good)
    return float(good - bad) * math.log(good / bad)


def follows(means, trend):
    signs = "".join("+" if b > a else "-" if b < a else "=" for a, b in pairwise(means))
    rest = {
        "ascending": signs.strip("+"),
        "descending": signs.strip("-"),
        "auto": signs.strip("+") and signs.strip("-"),
        "peak": signs.lstrip("+").lstrip("-"),
        "valley": signs.lstrip("-").lstrip("+"),
        "any": "",
    }
    return not rest[trend]


def best_cuts(bins, apart, kind, max_bin, min_share, min_events, trend):
    """`bins` and `apart` hold (weight, weight times target). A cut `i` lies before bin `i`."""
    weight, total = (sum(map(Fraction, each)) for each in zip(*bins, *apart, strict=True))
    if kind == "binary" and total in (0, weight):
        return []
    best, best_gain = [], None
    for count in range(min(max_bin, len(bins))):
        for cuts in combinations(range(1, len(bins)), count):
            joined = [
                [sum(map(Fraction, each)) for each in zip(*bins[start:stop], strict=True)]
                for start, stop in pairwise([0, *cuts, len(bins)])
            ]
            if any(w == 0 or w < Fraction(str(min_share)) * weight for w, _ in joined):
                continue
            if kind == "binary" and any(min(t, w - t) < min_events for w, t in joined):
                continue
            if kind != "none" and not follows([t / w for w, t in joined], trend):
                continue
            if kind == "binary":
                gain = sum(information(w - t, t, weight - total, total) for w, t in joined)
            else:
                gain = sum(-w * w if kind == "none" else t * t / w for w, t in joined)
            if best_gain is None or gain > best_gain + (1e-11 if kind == "binary" else 0):
                best, best_gain = list(cuts), gain
    return best

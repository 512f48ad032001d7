"""A function of one ordered value, for many groups, in the form that a search can look up."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from polars_lgbin.runtime.arrays import Ints, offsets_of, ranks_of


class Spans(NamedTuple):
    """Stretches of values that each give one result. They hold both ends, and may be empty."""

    groups: NDArray[Any]
    first: NDArray[Any]
    last: NDArray[Any]
    results: Ints


@dataclass(frozen=True, eq=False)
class Steps:
    """A value gets the result of its group's first step whose edge it does not exceed."""

    edges: NDArray[Any]
    """Those of all groups, ascending, as floats or Python's integers. All end at the last."""
    keys: Ints
    """For each step, `group * len(edges)` plus the position of its edge. They ascend."""
    results: Ints

    @classmethod
    def of(cls, spans: Spans, lowest: float, highest: float) -> Self:
        """`spans` cover `lowest` to `highest` in each group. In an overlap, the later wins."""
        first, last = np.maximum(spans.first, lowest), np.minimum(spans.last, highest)
        held = first <= last
        groups, first, last = spans.groups[held].astype(np.int64), first[held], last[held]
        inner = first > lowest
        edges, ranks = np.unique(np.append(last, just_below(first[inner])), return_inverse=True)
        ends = np.append(groups, groups[inner]) * len(edges) + ranks
        keys = np.unique(ends)
        starts = groups * len(edges)
        starts[inner] = ends[len(last) :] + 1
        starts = keys.searchsorted(starts)
        sizes = keys.searchsorted(ends[: len(last)]) + 1 - starts
        winners = np.zeros(len(keys), np.int64)
        covered = starts.repeat(sizes) + ranks_of(offsets_of(sizes))
        np.maximum.at(winners, covered, np.arange(len(sizes)).repeat(sizes))
        return cls(edges, keys, spans.results[held][winners])

    def through(self, table: Ints) -> Self:
        """Look each result up in `table`, and join the neighbours that then agree."""
        results, (groups, ranks) = table[self.results], np.divmod(self.keys, len(self.edges))
        kept = (ranks == len(self.edges) - 1) | (results != np.roll(results, -1))
        used, ranks = np.unique(ranks[kept], return_inverse=True)
        return type(self)(self.edges[used], groups[kept] * len(used) + ranks, results[kept])

    def equals(self, other: Self) -> bool:
        fields = ("keys", "results", "edges")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in fields)

    def by_group(self) -> Iterator[tuple[list[Any], list[int]]]:
        """Each group's edges, but for the last, and its results."""
        ranks = self.keys % len(self.edges)
        edges, results = self.edges[ranks].tolist(), self.results.tolist()
        for start, stop in pairwise([0, *np.flatnonzero(ranks == len(self.edges) - 1) + 1]):
            yield edges[start : stop - 1], results[start:stop]


def just_below(values: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return values - 1 if values.dtype == object else np.nextafter(values, -np.inf)


def just_above(values: NDArray[Any]) -> NDArray[Any]:
    return -just_below(-values)

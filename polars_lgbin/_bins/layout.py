"""Which bin each range, category, special value and missing row belongs to."""

from typing import Self

import numpy as np

from polars_lgbin._core.arrays import (
    Flags,
    Floats,
    Indices,
    Ints,
    cached,
    group_ids_of,
    items_of,
    joined_offsets,
    offsets_of,
    ranks_of,
    reduce_groups,
    sizes_of,
    sum_by,
)
from polars_lgbin.options import record


@record
class Layout:
    """The bin of every *member*, which is anything that a matcher can tell apart.

    Members may share a bin.

    A group's members are its *entries* and then its *extras*:

        matcher       entries               extras
        Ranges        each range            each special value, then the missing rows
        Categories    each kept category    all rare and unseen ones, then the missing rows

    Users see a bin's number within its group. Its *bin id* numbers it among the bins of all groups,
    so that one flat table can hold an output for them all. With one group the two are equal.
    """

    offsets: Ints
    """Which entries each group has."""
    reordered: Ints | None
    """The bin of each entry, or None if that is simply its position in its group."""
    extra_bins: Ints
    """The bin of each extra, of shape (groups, extras)."""
    null_missing: Flags
    """For each group, whether missing rows get null. They still have a bin, which is theirs alone.
    """

    @classmethod
    def of(cls, offsets: Ints, entry_bins: Ints, extra_bins: Ints, null_missing: Flags) -> Self:
        in_order = np.array_equal(entry_bins, ranks_of(offsets))
        return cls(offsets, None if in_order else entry_bins, extra_bins, null_missing)

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls.of(
            joined_offsets([part.offsets for part in parts]),
            np.concatenate([part.entry_bins for part in parts]),
            np.concatenate([part.extra_bins for part in parts]),
            np.concatenate([part.null_missing for part in parts]),
        )

    def take(self, groups: Ints) -> Self:
        at, offsets = items_of(groups, self.offsets)
        reordered = None if self.reordered is None else self.reordered[at]
        return type(self)(offsets, reordered, self.extra_bins[groups], self.null_missing[groups])

    def equals(self, other: Self) -> bool:
        fields = ("offsets", "entry_bins", "extra_bins", "null_missing")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in fields)

    @property
    def groups(self) -> int:
        return len(self.offsets) - 1

    @property
    def entry_bins(self) -> Ints:
        return ranks_of(self.offsets) if self.reordered is None else self.reordered

    @property
    def missing_bins(self) -> Ints:
        return self.extra_bins[:, -1]

    @cached
    def bins_per_group(self) -> Ints:
        """How many bins each group has, counting one that shows as null."""
        entries = sizes_of(self.offsets)
        if self.reordered is not None:
            entries = reduce_groups(np.maximum, self.reordered + 1, self.offsets)
        return np.maximum(entries, self.extra_bins.max(axis=1) + 1)

    @cached
    def bin_offsets(self) -> Ints:
        """Which bin ids each group has."""
        return offsets_of(self.bins_per_group)

    @cached
    def shown_bins_per_group(self) -> Ints:
        """How many bins users see in each group. A last one that shows as null is not counted."""
        return self.bins_per_group - (
            self.null_missing & (self.missing_bins == self.bins_per_group - 1)
        )

    @property
    def missing_bin_ids(self) -> Ints:
        return self.bin_offsets[:-1] + self.missing_bins

    @property
    def shows_null(self) -> Flags:
        """For each bin id, whether its rows get null."""
        null = np.zeros(self.bin_offsets[-1], np.bool_)
        null[self.missing_bin_ids[self.null_missing]] = True
        return null

    @property
    def entry_bin_ids(self) -> Ints:
        return self.bin_offsets[:-1].repeat(sizes_of(self.offsets)) + self.entry_bins

    @property
    def extra_bin_ids(self) -> Ints:
        """Of shape (groups, extras)."""
        return self.bin_offsets[:-1, None] + self.extra_bins

    @cached
    def member_offsets(self) -> Ints:
        """Which members each group has.

        Arrays of members lie in this order: entries, then extras.
        """
        return self.offsets + np.arange(self.groups + 1) * self.extra_bins.shape[1]

    @property
    def missing_members(self) -> Ints:
        """For each group, the member that holds its missing rows."""
        return self.member_offsets[1:] - 1

    @cached
    def is_entry(self) -> Flags:
        """For each member, whether it is an entry."""
        flags = np.ones(self.member_offsets[-1], np.bool_)
        flags[self.member_offsets[1:, None] - 1 - np.arange(self.extra_bins.shape[1])] = False
        return flags

    @cached
    def member_bin_ids(self) -> Ints:
        """For each member, the id of its bin."""
        bin_ids = np.empty(self.member_offsets[-1], np.int64)
        bin_ids[self.is_entry], bin_ids[~self.is_entry] = (
            self.entry_bin_ids,
            self.extra_bin_ids.ravel(),
        )
        return bin_ids

    def sum_by_bin(self, of_members: Floats) -> Floats:
        """Add up numbers of members into numbers of bins, along the last axis."""
        return sum_by(of_members, self.member_bin_ids, self.bin_offsets[-1])

    def bins_with(self, members: Flags) -> Flags:
        """Mark the bins that hold any of the marked members."""
        flags = np.zeros(self.bin_offsets[-1], np.bool_)
        flags[self.member_bin_ids[members]] = True
        return flags

    def apart(self) -> Self:
        """The layout in which each member has a bin of its own."""
        extra_bins = sizes_of(self.offsets)[:, None] + np.arange(self.extra_bins.shape[1])
        return type(self)(self.offsets, None, extra_bins, np.zeros(self.groups, np.bool_))

    def locate(self, bin_ids: Ints) -> tuple[Indices, Ints]:
        """Return the group of each bin id, and its bin's number there."""
        groups = group_ids_of(self.bin_offsets)[bin_ids]
        return groups, bin_ids - self.bin_offsets[groups]

    def contents(self, bin_ids: Ints) -> tuple[Ints, Ints]:
        """List what some distinct bins hold, bin after bin, and return that with its offsets.

        An entry is listed by its position among all entries, and extra `i` as the number of entries
        plus `i`. With several groups, these are not the positions that the `member_` arrays use.
        """
        places = np.full(self.bin_offsets[-1], -1)
        places[bin_ids] = np.arange(len(bin_ids))
        places = places[np.append(self.entry_bin_ids, self.extra_bin_ids)]
        held = np.flatnonzero(places >= 0)
        held = held[places[held].argsort(kind="stable")]
        offsets = offsets_of(np.bincount(places[held], minlength=len(bin_ids)))
        entries, extras = self.offsets[-1], self.extra_bins.shape[1]
        return np.where(held < entries, held, entries + (held - entries) % extras), offsets

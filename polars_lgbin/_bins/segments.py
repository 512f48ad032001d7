"""The segments of a fit: their keys, and which one each row is in."""

from typing import Any, Self

import polars as pl

from polars_lgbin._core.arrays import Indices, cached
from polars_lgbin._core.dtypes import blank_as_null, check_comparable, unseen_segment
from polars_lgbin._core.inputs import typed_series
from polars_lgbin._core.lookup import KeyLookup
from polars_lgbin._core.series import frame_of, with_one_zero
from polars_lgbin.options import MAX_SEGMENTS, Unseen, record

_SAMPLE_ROWS = 1 << 15


@record
class Segments:
    """The distinct keys of a fit. Segment `i` is group `i` of every column's bins.

    Under `unseen="overall"` there is one more group, with the bins of all rows.
    """

    keys: pl.DataFrame
    unseen: Unseen

    @classmethod
    def among(cls, keys: pl.DataFrame, unseen: Unseen) -> Self:
        """The segments that these rows of keys hold, in sorted order."""
        distinct = distinct_keys(keys)
        if distinct.is_empty():
            raise ValueError("the frame has no rows, so `by` finds no segment to fit")
        distinct = frame_of(map(with_one_zero, distinct))
        return cls(distinct.sort(pl.all(), nulls_last=True).rechunk(), unseen)

    @classmethod
    def with_rows(cls, keys: pl.DataFrame, unseen: Unseen) -> tuple[Self, Indices]:
        """Like `among`, and also return each row's segment.

        A sample often has all the keys, which spares a pass over the rows.
        """
        if len(keys) > 8 * _SAMPLE_ROWS:
            guess = cls.among(keys.gather_every(len(keys) // _SAMPLE_ROWS | 1), unseen)
            if len(guess) < _SAMPLE_ROWS // 8:
                found = guess.find(keys.get_columns())
                if found.max() < len(guess):
                    return guess, found
                guess = cls.among(pl.concat([guess.keys, keys.filter(found == len(guess))]), unseen)
                return guess, guess.find(keys.get_columns())
        segments = cls.among(keys, unseen)
        return segments, segments.find(keys.get_columns())

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def groups(self) -> int:
        return len(self) + (self.unseen == "overall")

    def check(self, name: str, dtype: pl.DataType) -> None:
        check_comparable(name, dtype, self.keys[name].dtype, "the segments")

    def check_same(self, other: Self) -> None:
        if self.keys.columns != other.keys.columns:
            raise ValueError(
                f"the Binners differ in `by`: {self.keys.columns} and {other.keys.columns}"
            )
        if self.unseen != other.unseen:
            raise ValueError(
                f"the Binners differ in `unseen`: {self.unseen!r} and {other.unseen!r}"
            )
        if self.find(other.keys.get_columns()).tolist() != list(range(len(self))):
            raise ValueError(
                f"the Binners were fitted on different segments of {self.keys.columns}"
            )

    def group_of(self, key: tuple[Any, ...], or_overall: bool) -> int:
        """The group of the segment that a user names.

        With `or_overall`, an unseen key gets the group of the overall bins.
        """
        names = self.keys.columns
        if len(key) != len(names):
            raise ValueError(f"give one value for each key in {names}, not {len(key)}")
        group = int(self.find([typed_series([value], "a key") for value in key])[0])
        if group >= (self.groups if or_overall else len(self)):
            raise KeyError(f"the segment {dict(zip(names, key, strict=True))} was not seen at fit")
        return group

    def find(self, keys: list[pl.Series]) -> Indices:
        """Each row's segment, or `len(self)` for one that was not fitted."""
        keys = list(map(blank_as_null, keys))
        for key, fitted in zip(keys, self.keys, strict=True):
            self.check(fitted.name, key.dtype)
        return self._lookup.rows(keys)

    def group_ids(self, keys: list[pl.Series]) -> Indices:
        """Like `find`, but refuse an unseen segment unless the user has allowed those."""
        group_ids = self.find(keys)
        if self.unseen == "error" and group_ids.max(initial=0) == len(self):
            row = int(group_ids.argmax())
            raise unseen_segment(
                {name: key[row] for name, key in zip(self.keys.columns, keys, strict=True)}
            )
        return group_ids

    @cached
    def _lookup(self) -> KeyLookup:
        return KeyLookup(self.keys)


def distinct_keys(keys: pl.DataFrame) -> pl.DataFrame:
    distinct = keys.lazy().unique().collect(engine="streaming")
    if len(distinct) > MAX_SEGMENTS:
        raise ValueError(
            f"`by` {keys.columns} gives more than the limit of {MAX_SEGMENTS:,} segments"
        )
    return distinct

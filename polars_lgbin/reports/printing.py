"""A Binner in a few lines."""

from itertools import islice

from polars_lgbin.frames.bins import NumberBins
from polars_lgbin.frames.fitted import Fitted

_MOST_COLUMNS = 20
_WIDEST = 24


def summarise(fitted: Fitted) -> str:
    title = f"Binner of {_counted(len(fitted.bins), 'column')}"
    if fitted.segments:
        title += f" in {_counted(len(fitted.segments), 'segment')} by {', '.join(fitted.by)}"
    rows = []
    for name, bins in islice(fitted.bins.items(), _MOST_COLUMNS):
        counts = bins.applier().bin_counts
        size = _counted(counts.max(), "bin")
        if counts.min() < counts.max():
            size = f"{counts.min()} to {size}"
        labels = [] if fitted.segments else bins.labels
        if len(labels) > 4:
            labels = [*labels[:2], "...", labels[-1]]
        kind = "numbers" if isinstance(bins, NumberBins) else "categories"
        rows.append(
            (
                _clipped(name),
                kind,
                size,
                "  ".join(_clipped(label, 2 * _WIDEST) for label in labels),
            )
        )
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(fitted.bins) > len(rows):
        lines.append(f"  ... and {len(fitted.bins) - len(rows):,} more")
    return "\n".join([title, *lines])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _clipped(text: str, width: int = _WIDEST) -> str:
    text = " ".join(text.splitlines())
    return text if len(text) <= width else text[: width - 3] + "..."

"""A Binner in a few lines."""

from itertools import islice

from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.outputs import bin_labels

_MOST_COLUMNS = 20
_WIDEST = 24


def summarise(model: FrameModel) -> str:
    title = f"Binner of {_counted(len(model.columns), 'column')}"
    if model.segments:
        title += f" in {_counted(len(model.segments), 'segment')} by {', '.join(model.by)}"
    rows = []
    for name, column in islice(model.columns.items(), _MOST_COLUMNS):
        counts = column.layout.bin_counts
        size = _counted(counts.max(), "bin")
        if counts.min() < counts.max():
            size = f"{counts.min()} to {size}"
        labels = [] if model.segments else bin_labels(column, column.dtype).to_list()
        if len(labels) > 4:
            labels = [*labels[:2], "...", labels[-1]]
        rows.append(
            (
                _clipped(name),
                column.matcher.kind,
                size,
                "  ".join(_clipped(label, 2 * _WIDEST) for label in labels),
            )
        )
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(model.columns) > len(rows):
        lines.append(f"  ... and {len(model.columns) - len(rows):,} more")
    return "\n".join([title, *lines])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _clipped(text: str, width: int = _WIDEST) -> str:
    text = " ".join(text.splitlines())
    return text if len(text) <= width else text[: width - 3] + "..."

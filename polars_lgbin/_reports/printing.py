"""A Binner in a few lines, as text or as a notebook's table."""

from html import escape
from itertools import islice
from typing import NamedTuple
from unicodedata import combining, east_asian_width

from polars_lgbin._bins.labels import bin_labels
from polars_lgbin._bins.model import FrameModel
from polars_lgbin._core.forks import polars_would_hang

_MOST_COLUMNS = 20


class _Line(NamedTuple):
    name: str
    kind: str
    size: str
    labels: list[str]


def as_text(model: FrameModel) -> str:
    rows = [
        (_clipped(name, 24), kind, size, "  ".join(_clipped(label, 48) for label in labels))
        for name, kind, size, labels in _lines(model, most_labels=4)
    ]
    widths = [max(map(_width, cells)) for cells in zip(*rows, strict=True)]
    lines = ["  ".join(map(_padded, row, widths)).rstrip() for row in rows]
    return "\n  ".join([_title(model), *lines, *_left_out(model)])


def as_html(model: FrameModel) -> str:
    def cell(text: str, tag: str = "td") -> str:
        return f'<{tag} style="text-align: left">{escape(_clipped(text, 200))}</{tag}>'

    rows = [
        cell(name, "th") + "".join(map(cell, [kind, size, *labels]))
        for name, kind, size, labels in _lines(model, most_labels=10)
    ]
    body = "".join(f"<tr>{row}</tr>" for row in [*rows, *map(cell, _left_out(model))])
    # These classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{escape(_title(model))}</caption>{body}</table>"
    )


def _title(model: FrameModel) -> str:
    title = f"Binner of {_counted(len(model.columns), 'column')}"
    if model.segments:
        title += f" in {_counted(len(model.segments), 'segment')} by {', '.join(model.by)}"
    return title


def _lines(model: FrameModel, most_labels: int) -> list[_Line]:
    # Labels are made by Polars, and a forked server may well print its Binner to a log.
    has_labels = not model.segments and not polars_would_hang()
    lines = []
    for name, column in islice(model.columns.items(), _MOST_COLUMNS):
        counts = column.layout.shown_bins_per_group
        size = _counted(counts.max(), "bin")
        if counts.min() < counts.max():
            size = f"{counts.min()} to {size}"
        labels = bin_labels(column, column.dtype).to_list() if has_labels else []
        if len(labels) > most_labels:
            half = most_labels // 2
            labels = [*labels[:half], "...", *labels[1 - half :]]
        lines.append(_Line(name, column.matcher.kind, size, labels))
    return lines


def _left_out(model: FrameModel) -> list[str]:
    more = len(model.columns) - _MOST_COLUMNS
    return [f"... and {more:,} more"] if more > 0 else []


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _clipped(text: str, width: int) -> str:
    text = " ".join(text.splitlines())
    return text if len(text) <= width else text[: width - 3] + "..."


def _width(text: str) -> int:
    """How many places it takes in a terminal. A Chinese character takes two."""
    return sum(0 if combining(each) else 1 + (east_asian_width(each) in "WF") for each in text)


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width(text))

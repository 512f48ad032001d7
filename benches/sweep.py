"""Speed over all sizes and numbers of groups, about four points a decade, to show any cliff."""

from functools import partial

import altair as alt
import numpy as np
import polars as pl

import polars_lgbin as lgbin
from benches import peers
from benches.data import frame_of, mixed_frame, with_groups
from benches.timing import ms, race, ratio

GROUPED_ROWS = 5 * 10**6
POINTS = []


def quarters(first, last):
    """From `first` to `last`, evenly on a log scale."""
    count = round(4 * np.log10(last / first)) + 1
    return sorted(set(np.geomspace(first, last, count).round().astype(int).tolist()))


def measure(axis, size, values, peer, **ours):
    times = race(peer=peer, **ours, seconds=0.2)
    for route in ours:
        speed, each = times["peer"] / times[route], times[route] * 1e6 / values
        POINTS.append({"axis": axis, "size": size, "route": route, "speed": speed, "ns": each})
        yield f"{size:,} {axis}", route, ms(times[route]), f"{each:.1f}", ratio(speed)


def sweep():
    yield "Size", "Route", "ms", "ns a value", "Our speed"
    everything, x = lgbin.bin(pl.all()), pl.col("x0")
    for rows in quarters(1000, 10**8):
        frame = frame_of(rows)
        ours = {"1 column": partial(frame.select, everything)}
        yield from measure("rows", rows, rows, peers.bin_quantiles(frame), **ours)
    for rows in quarters(1000, 3_162_278):
        frame = mixed_frame(rows)
        ours = {
            "20 as a frame": frame.lgbin.bin,
            "20 expressions": partial(frame.select, everything),
        }
        yield from measure("rows", rows, 20 * rows, peers.bin_quantiles(frame), **ours)
    for groups in quarters(1, 500_000):
        frame = with_groups(GROUPED_ROWS, groups)
        yield from measure(
            "groups",
            groups,
            GROUPED_ROWS,
            partial(frame.select, x.bin_quantiles(16, labels=False).over("g")),
            over=partial(frame.select, x.lgbin.bin(16).over("g")),
            by=partial(frame.lgbin.bin, by="g", max_bin=16),
        )


def draw(path):
    def panel(axis, field, title):
        points = pl.DataFrame(POINTS).filter(axis=axis)
        chart = alt.Chart(points, width=380, height=190).mark_line(point=True)
        chart = chart.encode(
            x=alt.X("size:Q", title=axis)
            .scale(type="log", nice=False)
            .axis(format="~s", grid=False),
            y=alt.Y(f"{field}:Q", title=title).scale(type="linear" if field == "speed" else "log"),
            color=alt.Color("route:N", title=None, sort=None).legend(orient="top"),
        )
        level = alt.Chart().mark_rule(strokeDash=[4, 4]).encode(y=alt.datum(1))
        return chart + level if field == "speed" else chart

    columns = [
        alt.vconcat(
            panel(axis, "speed", "times as fast as bin_quantiles"),
            panel(axis, "ns", "our ns for each value"),
        )
        for axis in ("rows", "groups")
    ]
    alt.hconcat(*columns).resolve_scale(color="independent").save(path, scale_factor=1.5)

"""Memory, and data that does not fit in it."""

import pickle
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import polars_lgbin as lgbin
from benches.job import STREAMS, generated
from benches.timing import in_new_process, limit, ratio
from polars_lgbin._core.batches import scan_partition


def job(repeats, *arguments, **variables):
    return in_new_process("benches.job", repeats, *arguments, **variables)


def memory():
    yield (
        "`bin` on",
        "Extra MB, first call",
        "Later calls",
        "Target: a column for each thread, and the output",
    )
    for rows, columns, shape in (
        (10**7, 1, "smooth"),
        (10**7, 1, "20% null"),
        (10**7, 1, "100 chunks"),
        (10**7, 1, "rounded prices"),
        (10**6, 20, "smooth"),
        (10**8, 1, "smooth"),
    ):
        runs = job(2, "bin", rows, columns, shape)
        most = rows * (8 * pl.thread_pool_size() + 4 * columns) / 2**20
        yield (
            f"{rows:,} x {columns}, {shape}",
            *(limit(run["added"], most, "") for run in runs),
            f"{most:,.0f}",
        )


def segment_memory():
    yield "`bucketize` of 1M rows in 10 segments", "Peak MB of the process (target: 250)"
    for work, name in (
        ("A DataFrame", "eager"),
        ("One lazy plan, with the fit", "lazy"),
        ("The expression, on joined bounds", "joined"),
    ):
        yield work, limit(job(1, "segments", name)[0]["peak"], 250, "")


def larger_than_memory():
    yield "Work", "Seconds", "Peak MB (target: 600)", "Comparison"
    with TemporaryDirectory() as folder:
        path = Path(folder, "data.parquet")
        for shape in STREAMS:
            generated(shape, 10**8).sink_parquet(path)
            assert pl.scan_parquet(path).lgbin.fit() == pl.read_parquet(path).lgbin.fit()
            fits = job(3, "fit", path)
            seconds, peak = min(run["seconds"] for run in fits), fits[0]["peak"]
            floor = min(run["seconds"] for run in job(3, "sum", path))
            note = f"{limit(seconds / floor, 5 if shape == 'distinct' else 99)} the time of `sum`"
            if shape == "distinct":
                sketch = job(1, "approx_quantile", path)[0]["seconds"]
                speed = ratio(sketch / seconds, 3)
                note += f" (target: 5x); {speed} the speed of `approx_quantile` (target: 3x)"
                usual, (sink,) = peak, job(1, "sink", path)
                yield (
                    "`transform` and `sink_parquet`, 100M",
                    f"{sink['seconds']:.1f}",
                    limit(sink["peak"], 600, ""),
                    "",
                )
            yield f"`fit`, 100M in Parquet, {shape}", f"{seconds:.1f}", limit(peak, 600, ""), note
    (huge,) = job(1, "generated", "distinct", 10**9)
    note = f"{limit(huge['peak'] / usual, 1.2)} the peak at 100M (target: 1.2x)"
    yield (
        "`fit`, 1B generated, distinct",
        f"{huge['seconds']:.1f}",
        limit(huge["peak"], 600, ""),
        note,
    )


@dataclass
class Wire:
    """Partitions that are read as a cluster reads them, with a note of what each would send."""

    frames: list
    sent: list = field(default_factory=list)

    @property
    def schema(self):
        return self.frames[0].collect_schema()

    @property
    def partitions(self):
        return len(self.frames)

    def scan(self, probe, columns):
        states = [scan_partition(probe, columns, frame, at) for at, frame in enumerate(self.frames)]
        self.sent.append((len(pickle.dumps(probe)), len(pickle.dumps(states[0]))))
        return reduce(probe.merge, states)


def cluster_traffic():
    yield (
        "Pass over 10 partitions of 10M distinct values",
        "kB to each worker",
        "kB from each partition",
    )
    frame = generated("distinct", 10**8).collect()
    wire = Wire([part.lazy() for part in frame.iter_slices(10**7)])
    assert lgbin.fit(wire) == frame.lgbin.fit()
    for number, sizes in enumerate(wire.sent, 1):
        yield str(number), *(f"{sent / 1000:,.0f}" for sent in sizes)

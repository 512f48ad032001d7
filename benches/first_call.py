"""What a new process gets, with no warm-up.

Run as a module, it times one job. So its top imports only NumPy and Polars, as a short script does.
"""

import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import polars as pl

from benches.data import mixed_frame, size, with_groups
from benches.timing import in_new_process, limit, ms, ratio

PROCESSES = 9
JOBS = {
    "peer": lambda df: df.select(pl.all().to_physical().bin_quantiles(255, labels=False)),
    "frame": lambda df: df.lgbin.bin(),
    "expressions": lambda df: df.select(pl.all().lgbin.bin()),
    "peer by": lambda df: df.select(pl.col("x0").bin_quantiles(16, labels=False).over("g")),
    "frame by": lambda df: df.lgbin.bin(by="g", max_bin=16),
    "expressions by": lambda df: df.select(pl.col("x0").lgbin.bin(16).over("g")),
    "merge": lambda df: df.lgbin.fit(df.columns[:-1]).merge(df, "y"),
    "cell": lambda df: JOBS["merge"](df).transform(df, "woe"),
}


def in_new_processes(frame, jobs, calls=1):
    """For each job and process, the ms of our import and then those of each call."""
    with TemporaryDirectory() as folder:
        frame.write_parquet(path := Path(folder, "rows.parquet"))
        # The first process caches the bytecode, as an installed package has, and does not count.
        cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        runs = [
            [in_new_process(__name__, job, path, calls, **cached) for job in jobs]
            for _ in range(1 + PROCESSES)
        ]
    return list(zip(*runs[1:], strict=True))


def first_call():
    from examples import nyc

    titles = "`bin_quantiles`, ms", "`df.lgbin.bin`", "At the median", "As expressions"
    yield "First call on", *titles, "Target"
    shapes = {(10**4, 20): None, (30_000, 20): 2, (10**5, 20): 3, (10**6, 20): 3}
    shapes |= {(10**7, 1): 3, (10**4, 1000): 2}
    cases = [(size(*shape), mixed_frame(*shape), "", target) for shape, target in shapes.items()]
    cases += [
        ("336,776 x 14, the flights", nyc.flights().select(pl.selectors.numeric()), "", 3),
        ("1M x 1, 25 groups of 16 bins", with_groups(10**6, 25), " by", None),
        ("5M x 1, 10,000 groups of 16 bins", with_groups(5 * 10**6, 10**4), " by", None),
    ]
    for name, frame, by, target in cases:
        runs = in_new_processes(frame, [job + by for job in ("peer", "frame", "expressions")])
        peer, ours, expressions = ([call for _, call in each] for each in runs)
        yield (
            name,
            ms(min(peer)),
            ratio(min(peer) / min(ours), target),
            ratio(median(peer) / median(ours), target),
            ratio(min(peer) / min(expressions)),
            f"{target}x" if target else "",
        )


def start_up():
    from benches.targets import tables

    def row(work, figures, most, unit):
        shown = (limit(pick(figures), most, unit, digits=1) for pick in (min, median))
        return work, *shown, f"{most}{unit}"

    yield "In a new process", "Best", "Median", "Target"
    flights = tables()["the flights"].drop("week")
    (runs,) = in_new_processes(flights, ["merge"])
    yield row("The import, after Polars and NumPy", [run[0] for run in runs], 20, " ms")
    yield row("The first `fit` and `merge` of the flights", [run[1] for run in runs], 100, " ms")
    (runs,) = in_new_processes(flights, ["cell"], calls=100)
    slowest = [max(run[1:]) / median(run[1:]) for run in runs]
    yield row("The slowest of 100 of those with a `transform`, over their median", slowest, 3, "x")


if __name__ == "__main__":
    job, path, calls = sys.argv[1:]
    start = perf_counter()
    import polars_lgbin  # noqa: F401

    times, rows = [perf_counter() - start], pl.read_parquet(path)
    for _ in range(int(calls)):
        start = perf_counter()
        result = JOBS[job](rows)
        times.append(perf_counter() - start)
    print(json.dumps([1000 * each for each in times]))

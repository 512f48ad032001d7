"""One job in a process of its own. It prints its seconds, its peak MB and the MB that it added."""

import json
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

import polars_lgbin as lgbin
from benches.data import frame_of, with_groups

BATCH = 10**6
STREAMS = {
    "distinct": lambda rng, start: rng.normal(size=BATCH),
    "sorted": lambda rng, start: start + np.arange(BATCH) + rng.random(BATCH),
    "heavy ties": lambda rng, start: np.where(
        rng.random(BATCH) < 0.5, rng.integers(0, 3, BATCH), rng.normal(size=BATCH).round(6)
    ),
    "tiny range, far outlier": lambda rng, start: np.append(
        1 + 1e-7 * rng.random(BATCH - 1), 1 if start else 1e300
    ),
}


def generated(shape, rows):
    def read(*_):
        for start in range(0, int(rows), BATCH):
            yield pl.DataFrame({"x": STREAMS[shape](np.random.default_rng(start), start)})

    return register_io_source(read, schema={"x": pl.Float64})


def prepare(job, *arguments):
    """A function that does the job."""
    if job == "generated":
        return generated(*arguments).lgbin.fit
    if job == "bin":
        frame = frame_of(int(arguments[0]), int(arguments[1]), arguments[2])
        return lambda: frame.select(lgbin.bin(pl.all()))
    if job == "segments":
        rows = with_groups(10**6, 10)
        rows = rows.lazy() if arguments[0] == "lazy" else rows
        bounds = rows.lgbin.fit_bounds(by="g")
        if arguments[0] == "joined":
            return lambda: rows.join(bounds, on="g").select(lgbin.bucketize("x0", "x0_right"))
        return lambda: rows.lgbin.bucketize(bounds).lazy().collect()
    scan = pl.scan_parquet(arguments[0])
    if job == "sink":
        binner = lgbin.Binner.from_bounds({"x": np.linspace(-3, 3, 254)})
        return lambda: binner.transform(scan).sink_parquet(f"{arguments[0]}.binned")
    cuts = [pl.col("x").approx_quantile(list(np.arange(1, 255) / 255))]
    return {
        "fit": scan.lgbin.fit,
        "sum": lambda: scan.sum().collect(engine="streaming"),
        "approx_quantile": lambda: scan.select(cuts).collect(engine="streaming"),
    }[job]


def megabytes(field):
    """From Linux's own accounts."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


if __name__ == "__main__":
    lgbin.warm_up()
    work, results = prepare(*sys.argv[2:]), []
    for _ in range(int(sys.argv[1])):
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before, start = megabytes("VmRSS"), perf_counter()
        work()
        peak = megabytes("VmHWM")
        results.append({"seconds": perf_counter() - start, "peak": peak, "added": peak - before})
    print(json.dumps(results))

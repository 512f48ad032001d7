"""Imports, installs, threads and processes."""

import shutil
import subprocess
import sys

import pytest
from knobs import turned
from subprocesses import ROOT, output_of, start

SMALL_WORK = """
import sys, polars as pl, polars_lgbin as lgbin

df = pl.DataFrame([{"x": i * 0.37 % 11, "g": str(i % 7)} for i in range(1000)])
df.select(lgbin.bin("x"), by_group=lgbin.bin("x", method="lightgbm").over("g"))
df.lazy().lgbin.fit(by="g").transform(df, "label")
print(*sorted({"numba", "sklearn", "altair", "sqlglot", "dask", "lightgbm"} & set(sys.modules)))
"""

BUSY_WORK = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
import numpy as np, polars as pl, polars_lgbin as lgbin

rng = np.random.default_rng(0)
df = pl.DataFrame({"x": rng.normal(size=600_000), "n": rng.integers(0, 900, 600_000)})
df = df.with_columns(pl.when(pl.col("n") > 9).then("x"), c=(pl.col("n") % 9).cast(pl.String))
QUERIES = [
    [lgbin.bin("x"), lgbin.bin("n"), lgbin.encode("c", lgbin.cat_bins("c"))],
    [lgbin.bin("x", 16).over("n"), lgbin.bucketize("n", lgbin.fit_bounds("n")).over("c")],
]

def digest(job):
    engine = ("in-memory", "streaming")[job % 2]
    results = [df.lazy().select(query).collect(engine=engine) for query in QUERIES]
    results.append((df.lazy() if job % 2 else df).lgbin.fit(by="c").transform(df).drop("c"))
    return sum(int(result.fill_null(7).to_numpy().cumsum().sum()) for result in results)

if __name__ == "__main__":
    with ThreadPoolExecutor(6) as threads:
        digests = set(threads.map(digest, range(6)))
    with multiprocessing.get_context("spawn").Pool(1) as processes:
        digests |= set(processes.map(digest, [0]))
    print(*digests)
"""

LARGE_WORK = """
import sys, numpy as np, polars as pl, polars_lgbin as lgbin

bins = pl.DataFrame({"x": np.arange(10_000_000.0)}).select(lgbin.bucketize("x", [9.5]))
print(bins["x"].sum(), "numba" in sys.modules, lgbin.__file__)
"""


def test_small_work_loads_nothing_heavy(tmp_path):
    assert output_of(start(["-c", SMALL_WORK], tmp_path)) == []


def test_threads_and_processes_that_start_on_an_empty_cache_agree(tmp_path):
    (tmp_path / "busy.py").write_text(turned(kernels=True, memory_budget=-1) + BUSY_WORK)
    cache = str(tmp_path / "cache")
    processes = [
        start(["busy.py"], tmp_path, POLARS_MAX_THREADS=threads, NUMBA_CACHE_DIR=cache)
        for threads in ("1", "2", "16")
    ]
    outputs = list(map(output_of, processes))
    assert len(outputs[0]) == 1
    assert outputs[0] == outputs[1] == outputs[2]


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout_with_nowhere_to_write(tmp_path, route):
    if route == "git" and not shutil.which("git"):
        pytest.skip("git is not installed")
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT / "polars_lgbin", source / "polars_lgbin", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)

    def run(*command):
        subprocess.run(command, cwd=source, check=True, capture_output=True)

    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ".")
        (package,) = source.glob("*.whl")
    else:
        run("git", "init")
        run("git", "add", ".")
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "-m",
            "Test",
        )
        package = f"git+{source.as_uri()}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        site,
        package,
    )
    assert (site / "polars_lgbin" / "py.typed").exists()

    # Permissions do not stop root, but a file where a folder should go does.
    for module in list((site / "polars_lgbin").rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    blocked = str(site / "polars_lgbin" / "__pycache__")
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    script = turned(kernels=True) + LARGE_WORK  # This little work would not repay the kernels.
    output = output_of(start(["-c", script], tmp_path, PYTHONPATH=str(site), **nowhere))
    assert output == ["9999990", "True", str(site / "polars_lgbin" / "__init__.py")]


AFTER_WARM_UP = """
import numpy as np, polars as pl, polars_lgbin as lgbin

lgbin.warm_up()
print("warm")
df = pl.DataFrame({"x": np.arange(9000.0), "c": list("abc") * 3000, "y": np.arange(9000) > 900})
df.lgbin.fit().merge(df, "y").drift(df, by="c")
"""


def test_warm_up_leaves_no_kernel_to_load_later(tmp_path):
    script = turned(kernels=True) + AFTER_WARM_UP
    log = output_of(start(["-c", script], tmp_path, NUMBA_DEBUG_CACHE="1"))
    assert "[cache]" in log
    assert log[-1] == "warm"

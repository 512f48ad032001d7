"""A bad cache, an interrupt, a fork or the end of the process does not cost a result."""

import shutil

import pytest
from knobs import KERNELS_MODULE, turned
from subprocesses import ROOT, output_of, start

WORK = """
import os, signal, sys, threading
import numpy as np, polars as pl, polars_lgbin as lgbin

df = pl.DataFrame({name: np.arange(5_000_000.0) for name in "xy"})
binner = lgbin.Binner.from_bounds({name: np.arange(100) * 50_000.0 for name in "xy"})

def work():
    total = binner.transform(df)["x"].sum()
    # One write, so that the lines of two processes do not interleave.
    print(f"{total} {'numba' in sys.modules} ", end="", flush=True)
"""
WORK = turned(kernels=True) + WORK  # This little work would not repay the kernels.
DONE = [str(49_999 * 100 + 50_000 * sum(range(100))), "True"]

LIMIT_FILES = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))
"""


@pytest.fixture
def run_script(tmp_path):
    def run_script(*parts, **variables):
        variables = {
            "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
            "POLARS_MAX_THREADS": "2",
        } | variables
        return output_of(start(["-B", "-c", "\n".join(parts)], tmp_path, **variables))

    return run_script


@pytest.fixture(scope="module")
def filled_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    assert output_of(start(["-c", WORK + "work()"], folder, NUMBA_CACHE_DIR=str(folder))) == DONE
    return folder


@pytest.fixture
def cache(filled_cache, tmp_path):
    return shutil.copytree(filled_cache, tmp_path / "cache")


def zero_a_stretch(data):
    """The file still unpickles, as only the machine code in it is hit."""
    at = data.index(b"\x7fELF") + 64 if b"\x7fELF" in data else 200
    return data[:at] + bytes(1024) + data[at + 1024 :]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda data: b""),
        ("*.nbc", lambda data: data[: len(data) // 2]),
        ("*.nbc", zero_a_stretch),
        ("*.*", lambda data: b"junk"),
    ],
    ids=["empty index", "truncated code", "zeroed code", "all junk"],
)
def test_a_damaged_cache_is_mended(run_script, cache, pattern, damage):
    for file in filter(lambda path: path.is_file(), cache.rglob(pattern)):
        file.write_bytes(damage(file.read_bytes()))
    assert run_script(WORK, "work()") == DONE
    log = run_script(WORK, "work()", NUMBA_DEBUG_CACHE="1")
    assert log[-2:] == DONE
    assert "loaded" in log
    assert "saved" not in log


def test_a_disk_that_is_full(run_script):
    assert run_script(WORK, LIMIT_FILES.format(0), "work()") == DONE


def test_a_disk_that_fills_after_an_upgrade_does_not_bring_back_old_code(run_script, tmp_path):
    module = f"""
from __future__ import annotations
from {KERNELS_MODULE} import Kernel

@Kernel
def version(zero: int) -> int:
    return zero + {{}}
"""
    call = "import upgraded; print(upgraded.version(0))"
    (tmp_path / "upgraded.py").write_text(module.format(1))
    assert run_script(call) == ["1"]
    (tmp_path / "upgraded.py").write_text(module.format(22))
    room_for_the_index_alone = LIMIT_FILES.format(4000)
    assert run_script(room_for_the_index_alone, call) == ["22"]
    assert run_script(call) == ["22"]


INTERRUPT = """
stopped = threading.Event()

def interrupt_once(event, arguments):
    if not stopped.is_set() and ({}):
        stopped.set()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt_once)
try:
    work()
except KeyboardInterrupt:
    print("interrupted")
work()
"""


@pytest.mark.parametrize(
    "moment",
    [
        "event == 'import' and arguments[0] == 'numba.core.decorators'",
        "event == 'import' and arguments[0] == 'numba.np.linalg'",
        "event == 'ctypes.dlsym' and arguments[1] == 'LLVMPY_FinalizeObject'",
        "event == 'os.rename' and str(arguments[1]).endswith('.nbc')",
    ],
    ids=["import", "late import", "compile", "save"],
)
def test_a_retry_after_ctrl_c(run_script, moment):
    output = run_script(WORK, INTERRUPT.format(moment), POLARS_MAX_THREADS="1")
    assert output == ["interrupted", *DONE]


ALL_ROUTES = """
import hashlib, numpy as np, polars as pl, polars_lgbin as lgbin

lgbin.warm_up()
rng = np.random.default_rng(0)
df = pl.DataFrame({"x": rng.normal(size=600_000), "n": rng.integers(0, 900, 600_000)})
df = df.with_columns(c=(pl.col("n") % 9).cast(pl.String))
for binner in (df.lgbin.fit(), df.lazy().lgbin.fit("x"), df.lgbin.fit(by="c", method="lightgbm")):
    print(hashlib.sha256(binner.to_json().encode()).hexdigest(), binner.transform(df)["x"].sum())
"""


def test_numba_switched_off():
    script = turned(memory_budget=-1) + ALL_ROUTES
    switched_off, on = (
        output_of(start(["-c", script], ROOT, NUMBA_DISABLE_JIT=flag)) for flag in "10"
    )
    assert len(on) == 6
    assert switched_off == on


@pytest.mark.parametrize("warm_up", ["", "work()"], ids=["first call", "later call"])
@pytest.mark.parametrize(
    "late",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()",
        "import atexit; atexit.register(work)",
    ],
    ids=["thread", "atexit"],
)
def test_a_call_after_the_main_thread_has_ended(run_script, cache, late, warm_up):
    assert run_script(WORK, late, warm_up) == DONE * (2 if warm_up else 1)


def test_no_thread_can_start(run_script, cache):
    too_large_a_stack = "pl.thread_pool_size(); threading.stack_size(1 << 60)"
    assert run_script(WORK, too_large_a_stack, "work()") == DONE


FORK = """
import warnings
warnings.filterwarnings("ignore", ".*fork")
compiling = threading.Event()
sys.addaudithook(lambda event, about: event == "import" and about[0] == "numba" and compiling.set())
other = threading.Thread(target=work)
other.start()
compiling.wait()
if not os.fork():
    signal.alarm(300)
    work()
    os._exit(0)
other.join()
os.wait()
"""


def test_a_fork_while_another_thread_compiles(run_script, cache):
    assert run_script(WORK, FORK) == DONE * 2

import os

import polars as pl
import pytest
from hypothesis import HealthCheck, settings
from knobs import turn

settings.register_profile(
    "quick",
    max_examples=120,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(params=["eager", "in-memory", "streaming"])
def run(request):
    """Runs `query(frame)` eagerly, or lazily on an engine, and checks the planned schema."""

    def run(frame, query):
        if request.param == "eager":
            return query(frame)
        lazy = query(frame.lazy())
        result = lazy.collect(engine=request.param)
        assert lazy.collect_schema() == result.schema
        return result

    return run


@pytest.fixture(autouse=True)
def one_route(monkeypatch):
    """Earlier tests must not decide whether this one runs the kernels. CI tries both defaults."""
    turn(monkeypatch, kernels=os.environ.get("LGBIN_KERNELS") == "1")


@pytest.fixture(params=["plain", "compiled"])
def kernels(request, monkeypatch):
    """Runs a test without the compiled kernels, and with them."""
    turn(monkeypatch, kernels=request.param == "compiled")


@pytest.fixture
def compiled(monkeypatch):
    turn(monkeypatch, kernels=True)


@pytest.fixture
def streamed(monkeypatch):
    """Makes a lazy fit take its passes, however few its rows."""
    turn(monkeypatch, memory_budget=-1)


@pytest.fixture(scope="session")
def flights() -> pl.DataFrame:
    import nyc

    return nyc.flights()


@pytest.fixture
def python_calls(monkeypatch):
    """Gains an item whenever Polars hands a column to a Python function."""
    calls = []
    wrapper = pl.functions.lazy._map_batches_wrapper
    call = wrapper.__call__
    monkeypatch.setattr(wrapper, "__call__", lambda *a, **k: calls.append(1) or call(*a, **k))
    return calls

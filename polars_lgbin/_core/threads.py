"""Share work among the cores that Polars is allowed, without oversubscribing them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import TypeVar

import polars as pl

from polars_lgbin._core.arrays import BLOCK_ROWS

T = TypeVar("T")
R = TypeVar("R")


class _Pool:
    """Our helper threads. `busy` holds one token for each core that our work is using."""

    def __init__(self) -> None:
        helpers = max(1, pl.thread_pool_size() - 1)  # The calling thread works too.
        self.executor = ThreadPoolExecutor(helpers, thread_name_prefix="lgbin")
        self.lock = threading.Lock()
        self.busy: set[object] = set()


@cache
def _pool(process: int) -> _Pool:
    """The pool of this process. A forked child needs its own, as it inherits no threads."""
    return _Pool()


def _settle(future: Future[R], function: Callable[[], R]) -> None:
    """Give `future` the outcome of `function`, unless it has been cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


def run_workers(worker: Callable[[Iterator[T]], R], items: Sequence[T]) -> list[R]:
    """Run `worker` in this thread and on any idle cores, and return each run's result.

    The runs share out `items`. Polars may be calling us from all its threads at once, so helpers
    join only while cores are idle. That leaves one of Polars' threads free for what a helper asks
    of it.
    """
    if len(items) <= 1:
        return [worker(iter(items))]
    waiting = deque(items)

    def take() -> Iterator[T]:
        while True:
            try:
                yield waiting.popleft()
            except IndexError:
                return

    def work() -> R:
        try:
            return worker(take())
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

    pool = _pool(os.getpid())
    me: set[int] = set()
    helpers: list[Future[R]] = []
    try:
        with pool.lock:
            me = {threading.get_ident()} - pool.busy
            idle = pl.thread_pool_size() - len(pool.busy) - len(me)
            helpers = [Future() for _ in range(min(idle, len(items) - 1))]
            pool.busy.update(me, helpers)
        # The pool refuses work once the main thread has ended, or if no thread can start. It may
        # have queued that work even so, which is why we hold futures of our own.
        with suppress(RuntimeError):
            for helper in helpers:
                pool.executor.submit(_settle, helper, work)
        return [work(), *(helper.result() for helper in helpers if not helper.cancel())]
    finally:
        waiting.clear()
        try:
            wait([helper for helper in helpers if not helper.cancel()])
        finally:
            with pool.lock:
                pool.busy.difference_update(me, helpers)


def start_threads() -> None:
    """Start all helpers now. The pool adds a thread only while its others are busy."""
    started = threading.Event()
    try:
        for _ in range(pl.thread_pool_size() - 1):
            _pool(os.getpid()).executor.submit(started.wait)
    finally:
        started.set()


def rows_per_thread(length: int) -> int:
    """A block size that gives each thread one block, for work with a high cost for each block."""
    return max(BLOCK_ROWS, -(-length // pl.thread_pool_size()))


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Like `map`, on any idle cores. The results are in the order of `items`."""
    if len(items) == 1:
        return [function(items[0])]
    results: dict[int, R] = {}

    def worker(positions: Iterator[int]) -> None:
        for position in positions:
            results[position] = function(items[position])

    run_workers(worker, range(len(items)))
    return [results[position] for position in range(len(items))]

"""Share work among the cores that Polars is allowed, without oversubscribing them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import polars as pl

from polars_lgbin.runtime.arrays import BLOCK_ROWS

T = TypeVar("T")
R = TypeVar("R")

_lock = threading.Lock()
_busy: set[object] = set()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork does not inherit threads."""
    return ThreadPoolExecutor(pl.thread_pool_size(), thread_name_prefix="lgbin")


def run_workers(worker: Callable[[Iterator[T]], R], items: Sequence[T]) -> list[R]:
    """Run `worker` here and on idle cores, each taking from `items`; return each one's result.

    Polars may already be calling us from all its threads. Helpers join only while cores are idle,
    so one of Polars' threads always stays free to serve what a helper asks of Polars.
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

    with _lock:
        me = {threading.get_ident()} - _busy
        idle = pl.thread_pool_size() - len(_busy) - len(me)
        seats = [object() for _ in range(min(idle, len(items) - 1))]
        _busy.update(me, seats)
    helpers = [_pool(os.getpid()).submit(work) for _ in seats]
    try:
        return [work(), *(helper.result() for helper in helpers if not helper.cancel())]
    finally:
        wait([helper for helper in helpers if not helper.cancel()])
        with _lock:
            _busy.difference_update(me, seats)


def rows_per_thread(length: int) -> int:
    """The rows for each thread, where a part costs too much to start for small blocks."""
    return max(BLOCK_ROWS, -(-length // pl.thread_pool_size()))


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order."""
    if len(items) == 1:
        return [function(items[0])]
    results: dict[int, R] = {}

    def worker(positions: Iterator[int]) -> None:
        for position in positions:
            results[position] = function(items[position])

    run_workers(worker, range(len(items)))
    return [results[position] for position in range(len(items))]

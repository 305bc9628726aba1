"""Repeated work, on threads or on the user's executor, with results in a fixed order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import islice
from threading import Lock, current_thread
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the thread pools are listed)
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_IN_FLIGHT = 64
_OUR_THREADS = "bayes-onesided"  # Work that is spread from one of them stays on it.
_MAX_ROWS_SIDE_BY_SIDE = 200_000
_limiting_blas = Lock()
CURRENT_EXECUTOR: ContextVar[Executor | None] = ContextVar(
    "runner", default=None
)  # Tasks do not inherit it.

type Tasks = Iterable[tuple[Any, ...]]


def cores() -> int:
    """Return the number of threads to use: `OMP_NUM_THREADS`, or else one for each core."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def progress_bar(total: int | None, label: str | None) -> tqdm:
    """Return a bar that appears once the work has taken a few seconds; None means no bar."""
    # Passing disable=False would override the user's TQDM_DISABLE.
    return tqdm(total=total, desc=label, delay=3, leave=False) if label else tqdm(disable=True)


@contextmanager
def using_executor(executor: Any) -> Iterator[None]:
    """Send the tasks of every `parallel_map` to the user's executor, if they gave one.

    BLAS is held to one thread meanwhile, since its idle threads spin and would slow the tasks.
    """
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as ThreadPoolExecutor(4) or a "
            f"Dask client's get_executor(); got {executor!r}. Leave it out to use every core."
        )
    token = CURRENT_EXECUTOR.set(CURRENT_EXECUTOR.get() if executor is None else executor)
    try:
        with single_threaded():
            yield
    finally:
        CURRENT_EXECUTOR.reset(token)


def parallel_map[T](
    function: Callable[..., T], tasks: Tasks, *, label: str | None = None, count: int | None = None
) -> Iterator[T]:
    """Yield `function(*task)` for each task, in order. Both must pickle.

    The tasks run on threads, except inside `using_executor`. A fixed order makes sums independent
    of the executor. Few tasks are in flight at once, so memory stays bounded and Ctrl-C has little
    to wait for. Given their `count`, tasks are made only as they are needed.
    """
    if count is None:
        count = len(tasks := list(tasks))
    return _results(function, tasks, CURRENT_EXECUTOR.get(), label, count)


def thread_map[T](
    function: Callable[..., T], tasks: Tasks, *, label: str | None = None
) -> Iterator[T]:
    """Do as `parallel_map`, always on threads, for work that shares this process's memory."""
    return _results(function, tasks := list(tasks), None, label, len(tasks))


def side_by_side(*parts: Callable[[], Any], rows: int) -> list[Any]:
    """Return the results of unlike parts of one job on a table of so many `rows`.

    Give the slowest first. Each part may spread its own work. On a long table that fills the cores,
    so the parts then run in turn, and only one holds memory at a time. They also do with the user's
    executor, which may pickle an object while another part is adding a result to it.
    """
    if _confined() or rows > _MAX_ROWS_SIDE_BY_SIDE or CURRENT_EXECUTOR.get() is not None:
        return [part() for part in parts]
    with ExitStack() as stack:
        stack.enter_context(single_threaded())
        threads = ThreadPoolExecutor(cores())
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        futures = [threads.submit(copy_context().run, part) for part in parts]
        return [future.result() for future in futures]


def _confined() -> bool:
    """Tell whether work must stay on this thread, since the other cores are absent or busy."""
    return cores() == 1 or current_thread().name.startswith(_OUR_THREADS)


def _results[T](
    function: Callable[..., T],
    tasks: Tasks,
    executor: Executor | None,
    label: str | None,
    count: int,
) -> Iterator[T]:
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar(count, label))
        ahead = _IN_FLIGHT
        if executor is None:
            if count == 1 or _confined():
                for task in tasks:
                    yield function(*task)
                    bar.update()
                return
            stack.enter_context(single_threaded())
            executor = ThreadPoolExecutor(cores(), _OUR_THREADS)
            stack.callback(executor.shutdown, wait=False)
            ahead = 2 * cores()
        pending: deque[Future[T]] = deque()
        stack.callback(lambda: [future.cancel() for future in pending])
        waiting = iter(tasks)
        for _ in range(count):
            for task in islice(waiting, ahead - len(pending)):
                pending.append(executor.submit(function, *task))
            yield pending[0].result()
            pending.popleft()
            bar.update()


def numba_kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop with Numba so that threads can run it side by side.

    The machine code is kept on disk if Numba finds somewhere to write it.
    """
    from numba import njit

    try:
        return njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:
        return njit(function, nogil=True, error_model="numpy")


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS to one thread. Our own tasks fill the cores, and its threads would compete.

    The limit belongs to the whole process, and only the thread that set it can be sure to lift
    it. So one thread holds it at a time, and any other leaves it alone.
    """
    if not _limiting_blas.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting_blas.release()


@cache
def _thread_pools() -> ThreadpoolController:
    # Once it has freed a large block, glibc reuses memory instead of mapping each tile anew.
    np.empty(30_000_000, dtype=np.uint8)
    return ThreadpoolController()

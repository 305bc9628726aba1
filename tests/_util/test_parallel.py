"""Results do not depend on the executor, even one that loses a worker."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import bayes_onesided as bo
from bayes_onesided._util.parallel import parallel_map, using_executor


class Watched(Executor):
    """Passes tasks on, and calls `action` as the task numbered `at` is submitted."""

    def __init__(self, inner, at=None, action=None):
        self.inner, self.at, self.action, self.count = inner, at, action, 0

    def submit(self, function, *arguments):
        self.count += 1
        future = self.inner.submit(function, *arguments)
        if self.count == self.at:
            self.action()
        return future


@pytest.fixture(scope="module")
def model():
    world = bo.datasets.simulate("strong", 22_000, random_seed=0)
    return bo.OneSidedModel(world.data, **world.roles, outcome_formula="a + b + z")


def fitted(model, executor=None):
    return model.fit(method="laplace", draws=20, random_seed=1, executor=executor)


def values(fit, executor=None):
    return fit.evaluate(lambda d: d.z > 0, executor=executor).idata.posterior.value


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_draws(model):
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        LocalCluster(host="127.0.0.1", silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        before = set(client.run(os.getpid).values())
        killer = Watched(client.get_executor(), 8, lambda: os.kill(min(before), signal.SIGKILL))
        counted = Watched(client.get_executor())
        found = values(fitted(model, killer), counted)
        assert counted.count > 0 and killer.count > 8
        assert min(before) not in client.run(os.getpid, on_error="ignore").values()
    np.testing.assert_allclose(found, values(fitted(model)), rtol=1e-9)


def test_an_interrupt_leaves_the_fit_usable(model):
    def interrupt():
        raise KeyboardInterrupt

    fit, expected = fitted(model), values(fitted(model))
    with ThreadPoolExecutor(2) as pool:
        for at in (2, 3):  # While it solves for the balance, and while it adds up.
            with pytest.raises(KeyboardInterrupt):
                values(fit, Watched(pool, at, interrupt))
    np.testing.assert_allclose(values(fit), expected, rtol=1e-9)


def test_an_error_stops_the_tasks_that_have_not_begun():
    begun = []

    def task(i):
        begun.append(i)
        return 1 / (i - 3)

    with pytest.raises(ZeroDivisionError):
        list(parallel_map(task, [(i,) for i in range(1000)]))
    assert len(begun) < 1000


def test_heavy_libraries_load_only_when_needed():
    code = (
        "import sys, bayes_onesided as bo; w = bo.datasets.simulate('strong', random_seed=0);"
        "bo.OneSidedModel(w.data, **w.roles).fit(method='laplace').evaluate(1).summary();"
        "print(sorted({'pymc', 'pytensor', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("executor", [4, "threads", True, ThreadPoolExecutor])
def test_what_is_not_an_executor_is_refused_at_once(executor):
    with pytest.raises(TypeError, match=r"executor must be .*ThreadPoolExecutor\(4\)"):
        using_executor(executor).__enter__()


OVERLAPPING = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from bayes_onesided._util.parallel import single_threaded

def show():
    print(max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"))

show()
holds = [(ThreadPoolExecutor(1), single_threaded()) for _ in range(2)]
for thread, hold in holds:
    thread.submit(hold.__enter__).result()
holds[0][0].submit(show).result()
for thread, hold in holds:
    thread.submit(hold.__exit__, None, None, None).result()
show()
"""


def test_overlapping_threads_leave_blas_as_it_was():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    shown = subprocess.check_output([sys.executable, "-c", OVERLAPPING], env=environment, text=True)
    before, during, after = shown.split()
    assert (during, after) == ("1", before)


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    # Files stand where Numba would make its folders, which stops even the superuser.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    (tmp_path / "script.py").write_text(
        "from bayes_onesided._util.parallel import numba_kernel\n"
        "@numba_kernel\n"
        "def double(x): return 2 * x\n"
        "print(double(21), double.stats.cache_path)"
    )
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    environment = os.environ | places | {"PYTHONPATH": str(Path(bo.__file__).parents[1])}
    command = [sys.executable, tmp_path / "script.py"]
    assert subprocess.check_output(command, env=environment, text=True).strip() == "42 None"

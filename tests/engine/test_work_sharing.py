"""By default, the process that runs a command takes some of the steps itself."""

import os
import signal
import time
from functools import partial

import loky
import pytest

from cormel_import import CormelError, Progress
from cormel_import.engine.workers import SMALL_JOB_BYTES, start_workers


@pytest.fixture
def workers(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    return partial(start_workers, None, SMALL_JOB_BYTES, Progress(), module="os")


def step_that_waits_for_the_pool(folder, in_pool):
    """Return a step that calls `in_pool` in the pool's process, and here waits until that has."""
    here = os.getpid()

    def step(item):
        if os.getpid() != here:
            (folder / "started").touch()
            in_pool(item)
        deadline = time.monotonic() + 60
        while not (folder / "started").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return item, os.getpid()

    return step


def test_both_processes_run_steps_and_the_results_keep_their_order(workers, tmp_path):
    step = step_that_waits_for_the_pool(tmp_path, lambda _: time.sleep(0.05))
    with workers() as pool:
        items, processes = zip(*pool.map("test", step, range(50)), strict=True)
    assert items == tuple(range(50))
    assert os.getpid() in processes and len(set(processes)) == 2


def test_the_error_of_the_first_item_that_fails_is_raised(workers):
    def step(item):
        if item >= 3:
            raise ValueError(item)

    with workers() as pool, pytest.raises(ValueError, match=r"^3$"):
        pool.map("test", step, range(50))


def test_the_death_of_the_other_process_is_explained(workers, tmp_path):
    step = step_that_waits_for_the_pool(tmp_path, lambda _: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(CormelError, match="A worker process died"), workers() as pool:
        pool.map("test", step, range(50))

"""A real local Dask cluster writes the same bytes, also when it loses a worker."""

import os
import signal

import pytest
from distributed import Client, LocalCluster

from cormel_import import BadFileError, Progress, build_csv, generate


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("kill_in", [None, "scan", "write"])
def test_the_output_is_that_of_one_process(cluster, tmp_path, monkeypatch, kill_in):
    monkeypatch.chdir(tmp_path)
    generate("in", files=8, trees=1500)
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid).values())[:1]

    class Killer(Progress):
        def begin(self, stage, steps):
            self.current = stage

        def advance(self):
            if self.current == kill_in and victims:
                os.kill(victims.pop(), signal.SIGKILL)

    build_csv("in", out="alone", workers=1)
    build_csv("in", out="cluster", scheduler=cluster.scheduler_address, progress=Killer())
    assert contents(tmp_path / "cluster") == contents(tmp_path / "alone")
    assert len(victims) == (kill_in is None)


def test_damage_that_a_worker_finds_is_reported(cluster, tmp_path):
    generate(tmp_path, files=1, trees=500)
    (path,) = tmp_path.glob("par_*")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BadFileError, match="is cut short"):
        build_csv(path, out=tmp_path / "out", scheduler=cluster.scheduler_address)

"""A real local Dask cluster writes the same bytes, also when it loses a worker."""

import os
import signal

import pytest
from distributed import Client, LocalCluster
from graphs import folder_bytes
from keyed import random_rows, random_source

from cormel_import import (
    BadFileError,
    Progress,
    build_csv,
    generate,
    tables_build_csv,
    tables_draft,
    tables_generate,
)
from cormel_import.destinations.csv_folder import write_csv_folder
from cormel_import.engine.source import SourceOpener
from cormel_import.options.groups import CsvFolderOptions


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.mark.parametrize("kill_in", ["scan", "write"])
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
    assert folder_bytes(tmp_path / "cluster") == folder_bytes(tmp_path / "alone")
    assert victims == []


def test_damage_that_a_worker_finds_is_reported(cluster, tmp_path):
    generate(tmp_path, files=1, trees=500)
    (path,) = tmp_path.glob("par_*")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BadFileError, match="is cut short"):
        build_csv(path, out=tmp_path / "out", scheduler=cluster.scheduler_address)


def test_the_keyed_engine_writes_the_same_bytes_there(cluster, tmp_path):
    source = random_source(random_rows(3, 2_000))
    write_csv_folder(SourceOpener.of(source), CsvFolderOptions(out=tmp_path / "alone", workers=1))
    write_csv_folder(
        SourceOpener.of(source),
        CsvFolderOptions(out=tmp_path / "dask", scheduler=cluster.scheduler_address),
    )
    assert folder_bytes(tmp_path / "dask") == folder_bytes(tmp_path / "alone")


def test_tables_are_found_from_the_folder_of_the_command(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables_generate("shop", orders=200)
    tables_draft("shop", scheduler=cluster.scheduler_address)
    tables_build_csv("map.yaml", out="alone", workers=1)
    tables_build_csv("map.yaml", out="dask", scheduler=cluster.scheduler_address)
    assert folder_bytes(tmp_path / "dask") == folder_bytes(tmp_path / "alone")

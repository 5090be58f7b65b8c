"""Fixtures. Tests run a real Neo4j, which is fetched into the user's cache on first use."""

import io
import os
import socket
import subprocess
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from servers import COMMAND, emptied, installation_with_quota, started_copy, stopping
from trees import u, write_trees

import cormel_import
import cormel_import.cli

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("graphs")

TABLE_TESTS = Path(__file__).parent / "sources" / "tables"
SHARED_SERVERS = {"loaded", "_scratch_server", "_quota_server"}
BACKEND_SERVERS = {"opensearch", "jaeger", "zipkin"}
MODULE_SERVERS = {"old_database", "runtime_database", "cluster", "_s3_server", *BACKEND_SERVERS}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that need a server. Those that share one run in the same process."""
    for item in items:
        fixtures = set(item.fixturenames)
        if fixtures & {"db", "_one_tree_database", *SHARED_SERVERS, *MODULE_SERVERS}:
            item.add_marker("server")
        if fixtures & {"_quota_server", "broker", "_s3_server", *BACKEND_SERVERS}:
            item.add_marker("extended")
        if fixtures & SHARED_SERVERS:
            # As one group, these would still be running when all the other tests have ended.
            group = "shared_by_tables" if TABLE_TESTS in item.path.parents else "shared"
            item.add_marker(pytest.mark.xdist_group(group))
        elif fixtures & MODULE_SERVERS:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_configure(config):
    """Hold Neo4j's usual ports, or one test's server would take them while another's restarts."""
    for port in (7687, 7474):
        with suppress(OSError):
            config.add_cleanup(socket.create_server(("127.0.0.1", port)).close)


@pytest.fixture(autouse=True, scope="session")
def _own_state_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def db(tmp_path):
    """A database folder that does not exist yet. Its server is stopped after the test."""
    with stopping(tmp_path / "db") as folder:
        yield folder


@pytest.fixture(scope="session")
def incident(tmp_path_factory):
    folder = tmp_path_factory.mktemp("incident")
    cormel_import.generate(folder, files=3, trees=400, seed=7)
    return folder


@pytest.fixture(scope="session")
def loaded(incident, tmp_path_factory):
    """The incident, loaded and running. Tests only read it."""
    with stopping(tmp_path_factory.mktemp("loaded") / "db") as folder:
        cormel_import.load(incident, db=folder, workers=2)
        yield folder


@pytest.fixture(scope="session")
def _one_tree_database(tmp_path_factory):
    """A stopped database folder with the one node `a_1`. Copying it is quicker than a load."""
    folder = tmp_path_factory.mktemp("template")
    with stopping(folder / "db") as db:
        cormel_import.load(write_trees(folder / "a.avro", [u("a")]), db=db)
    return db


@pytest.fixture
def one_tree_db(_one_tree_database, tmp_path):
    """A running database folder of the test's own, with the one node `a_1`."""
    with started_copy(_one_tree_database, tmp_path / "db") as db:
        yield db


@pytest.fixture(scope="session")
def _scratch_server(_one_tree_database, tmp_path_factory):
    with started_copy(_one_tree_database, tmp_path_factory.mktemp("scratch") / "db") as db:
        yield db


@pytest.fixture
def scratch(_scratch_server):
    """A running database, empty but for its indexes, that a test may change."""
    return emptied(_scratch_server)


@pytest.fixture(scope="session")
def _quota_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quota")
    cormel_import.generate(folder / "in", files=1, trees=1)
    with stopping(folder / "db") as db:
        cormel_import.load(folder / "in", db=db, neo4j_home=installation_with_quota(folder))
        yield db


@pytest.fixture
def full(_quota_server):
    """An empty `db` that refuses every new node, until `make_room` is called."""
    (mark := emptied(_quota_server) / "stores" / "1" / "full").touch()
    return SimpleNamespace(db=_quota_server, make_room=mark.unlink)


@pytest.fixture
def cli(tmp_path):
    """Run a command in the test's folder, check its exit status, and return what it printed.

    It runs in this process, unless it is given options for `subprocess.run`.
    """

    def run(*arguments, status=0, **process_options):
        words = [str(argument) for argument in arguments]
        if process_options:
            done = subprocess.run(
                [*COMMAND, *words], capture_output=True, text=True, cwd=tmp_path, **process_options
            )
        else:
            done = run_in_process(words, tmp_path)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


def run_in_process(words, folder):
    # These translate line ends, as the pipes of a subprocess in text mode do.
    stdout = io.StringIO(newline=None)
    stderr = io.StringIO(newline=None)
    with (
        chdir(folder),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ending,
    ):
        cormel_import.cli.run(words)
    return subprocess.CompletedProcess(
        words, ending.value.code, stdout.getvalue(), stderr.getvalue()
    )

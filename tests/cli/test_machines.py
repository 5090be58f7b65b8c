"""A machine that lacks something gets a message that says what, and never a traceback."""

import resource
import subprocess
import sys

import pytest
from servers import small_disk

from cormel_import import CormelError
from cormel_import.extras import require_extra


@pytest.mark.extended
@pytest.mark.parametrize("name", ["a.graphml", "a.gexf"])
def test_an_export_to_a_full_disk(incident, tmp_path, cli, name):
    with small_disk(tmp_path / "disk", 1) as disk:
        done = cli("export", incident, "--out", disk / name, status=1)
        assert f"No space left on device. {disk / name} was not written." in done.stderr
        assert list(disk.iterdir()) == []


@pytest.mark.parametrize(
    ("limit", "megabytes"),
    [(resource.RLIMIT_AS, 700), (resource.RLIMIT_DATA, 60), (resource.RLIMIT_DATA, 330)],
)
def test_a_tight_memory_cap(incident, cli, limit, megabytes):
    def cap():
        resource.setrlimit(limit, (megabytes << 20, megabytes << 20))

    done = cli("select", incident, "--out", "a.jsonl", status=1, preexec_fn=cap)
    assert "Error: There is not enough memory" in done.stderr
    assert f"allows {megabytes} MiB" in done.stderr


def test_windows_is_told_to_use_wsl():
    script = (
        "import signal, sys; from cormel_import.cli import main; del signal.SIGHUP; "
        "sys.platform = 'win32'; main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "db", "status"], capture_output=True)
    assert (done.returncode, done.stderr.splitlines()) == (
        1,
        [b"Error: cormel-import does not run on Windows itself. Run it inside WSL."],
    )


def test_a_missing_extra_is_installed_without_a_clone():
    with pytest.raises(CormelError) as failure:
        require_extra("docker", "--docker", "no_such_module")
    assert str(failure.value).endswith(f"{sys.executable} -m pip install 'docker>=7.1'")

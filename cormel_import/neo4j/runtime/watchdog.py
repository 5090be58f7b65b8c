"""Kill a server as soon as its folder is no longer where it was started.

Neo4j opens files by their full path, so after a move it would write into whatever takes that path.
A kill loses nothing that was committed, whereas a clean stop would write there too.

This module runs as `python watchdog.py PID HOME` in the store's folder, and uses only the standard
library. Its standard input is a pipe that closes when the server ends.
"""

import os
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path

# Left in a store whose server was killed here, and should be started again.
MOVED = "moved"
_POLL_SECONDS = 0.1


def is_same_folder(folder: Path, home: Path) -> bool:
    """Return True if the path `home` still leads to `folder`."""
    try:
        return home.samefile(folder)
    except OSError:
        return False


def kill_moved(server_pid: int, folder: Path) -> None:
    """Kill a server, and mark its store so that the next command starts it again."""
    with suppress(ProcessLookupError):
        os.kill(server_pid, signal.SIGKILL)
    with suppress(OSError):
        (folder / MOVED).touch()


def _watch(server_pid: int, home: Path) -> None:
    """Poll until the server ends. The working directory follows the store if that is moved."""
    while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        if not is_same_folder(Path(), home):
            kill_moved(server_pid, Path())
            return


# The child outlives whoever started the server, who need not wait for it.
if __name__ == "__main__" and os.fork() == 0:
    _watch(int(sys.argv[1]), Path(sys.argv[2]))

"""Lower the priority of the importer's flushing threads, so that they do not slow its workers.

While nodes and relationships are read, these threads sweep the page cache and sync every file, over
and over without a pause. No setting stops them, and on two cores they take as much time as the work
itself. At a low priority they still flush, in the time that is left. Only Linux gives each thread
its own priority.
"""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from cormel_import.neo4j.tuning.switch import is_tuning_on

# Linux truncates thread names to 15 characters.
_FLUSHER_NAMES = ("PageCacheFlushe", "neo4j.FileIOHel")
# Not the lowest: they also write the last pages, which must not take long on a busy machine.
NICENESS = 15
_POLL_SECONDS = 0.5


def wait_for_importer(importer: subprocess.Popen[bytes]) -> int:
    """Wait for the importer and return its exit status, deprioritizing its flushers meanwhile."""
    if not is_tuning_on():
        return importer.wait()
    while True:
        with suppress(subprocess.TimeoutExpired):
            return importer.wait(_POLL_SECONDS)
        with suppress(OSError):
            _lower_flushers(importer.pid)


def _lower_flushers(pid: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        # A thread may end at any moment.
        with suppress(OSError):
            if (thread / "comm").read_text().startswith(_FLUSHER_NAMES):
                os.setpriority(os.PRIO_PROCESS, int(thread.name), NICENESS)

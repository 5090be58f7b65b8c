"""Keep the importer's flushing threads from taking the time of its working ones.

While nodes and relationships are read, these sweep its page cache and sync every file, over and
over and with no pause. No setting stops them, and on two cores they take as much time as the work
itself. At a low priority they still flush, with what time is left. Only Linux gives each thread a
priority of its own.
"""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

# As the system cuts them, to 15 characters.
_NAMES = ("PageCacheFlushe", "neo4j.FileIOHel")
# Not the lowest: they also write the last pages, which must not take long on a busy machine.
NICENESS = 15
_POLL_SECONDS = 0.5


def wait_with_flushers_yielding(importer: subprocess.Popen[bytes]) -> int:
    """Its exit status."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            return importer.wait(_POLL_SECONDS)
        with suppress(OSError):
            _lower_flushers(importer.pid)


def _lower_flushers(process: int) -> None:
    for thread in Path(f"/proc/{process}/task").iterdir():
        # A thread may end at any moment.
        with suppress(OSError):
            if (thread / "comm").read_text().startswith(_NAMES):
                os.setpriority(os.PRIO_PROCESS, int(thread.name), NICENESS)

"""Manage Java's ahead-of-time caches, with which Neo4j's programs start in a third of the time.

The first run of each program records the classes that it loads. When it has ended, a cache is made
from that recording, and later runs map the cache. Java ignores a cache that does not fit.

With tuning off, `jars.prepare_release` gives no folder for caches, so none is made or used.
"""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

_RECORD_MODE = "-XX:AOTMode=record"
_RECORDING_OPTION = "-XX:AOTConfiguration="
_QUIET = "-Xlog:cds*=off,aot*=off"
# A cache also says which methods were hot. The first run is usually small, and with its profile
# Java would hardly optimise a large one, which would then take twice as long.
_CLASSES_ONLY = ("-XX:+UnlockDiagnosticVMOptions", "-XX:-AOTReplayTraining")


def prefetch_caches(folder: Path) -> None:
    """Ask the system to read the caches from disk in the background, while we read the input."""
    if hasattr(os, "posix_fadvise"):
        for cache in folder.glob("*.aot"):
            with cache.open("rb") as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)


def cache_options(folder: Path, program: str, may_record: bool) -> list[str]:
    """Return the JVM options that use a program's cache, or that record a run for making it."""
    cache = folder / f"{program}.aot"
    if cache.exists():
        return [_QUIET, *_CLASSES_ONLY, f"-XX:AOTCache={cache}"]
    if may_record and os.access(folder, os.W_OK):
        return [_QUIET, _RECORD_MODE, f"{_RECORDING_OPTION}{folder / program}.{token_hex(4)}"]
    return []


def make_cache(command: list[str], exited_cleanly: bool) -> None:
    """Make a cache from the recording of a command that has ended, and delete the recording.

    Do nothing if the command did not record.
    """
    if _RECORD_MODE not in command:
        return
    recording = Path(command[command.index(_RECORD_MODE) + 1].removeprefix(_RECORDING_OPTION))
    cache = recording.with_suffix(".aot")
    draft = Path(f"{recording}.draft")
    up_to_class_path = command[: command.index("-cp") + 2]
    java = [argument for argument in up_to_class_path if argument != _RECORD_MODE]
    # This replaces the store's marker, so that the process is not taken for one of the store's.
    java[1] = "-XX:AOTMode=create"
    try:
        if exited_cleanly and not cache.exists():
            with suppress(OSError, subprocess.CalledProcessError):
                subprocess.run([*java, f"-XX:AOTCache={draft}"], check=True, capture_output=True)
                draft.replace(cache)
    finally:
        leftovers = [recording, draft]
        if cache.exists():
            # The recordings that killed runs have left are of no more use either.
            leftovers = list(cache.parent.glob(f"{cache.stem}.????????*"))
        for file in leftovers:
            file.unlink(missing_ok=True)

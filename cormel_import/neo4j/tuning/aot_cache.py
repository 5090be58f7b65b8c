"""Java's ahead-of-time caches, with which Neo4j's programs start in a third of the time.

The first run of each program records what it loads. When it has ended, the cache is made from that,
and later runs map it. Java ignores a cache that does not fit.
"""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from zipfile import ZipFile

from cormel_import.neo4j.tuning.browser import changed_entries

_RECORD, _RECORDING = "-XX:AOTMode=record", "-XX:AOTConfiguration="
_QUIET = "-Xlog:cds*=off,aot*=off"
# A cache also says which methods were hot. The first run is mostly a small one, and by its account
# Java would hardly optimise a large one, which then takes twice as long.
_CLASSES_ONLY = ("-XX:+UnlockDiagnosticVMOptions", "-XX:-AOTReplayTraining")
_SIGNATURE = re.compile(r"META-INF/[^/]+\.(SF|RSA|DSA|EC)")


def unsigned_jars(lib: Path, folder: Path) -> Path:
    """The jars of `lib` as a folder in `folder`, or `lib` itself if that cannot be written.

    Java caches no class of a signed jar, and checks the signature at every start. These were
    checked against their pins. Browser's jar gets our script.
    """
    jars, draft = folder / "lib", folder / f"lib.{token_hex(4)}"
    if not jars.exists():
        with suppress(OSError):
            draft.mkdir(parents=True)
            for jar in lib.iterdir():
                _add_unsigned(jar, draft / jar.name)
            draft.rename(jars)
        shutil.rmtree(draft, ignore_errors=True)
    return jars if jars.exists() else lib


def read_ahead(folder: Path) -> None:
    """Have the system fetch the caches from disk, while we read the input."""
    if hasattr(os, "posix_fadvise"):
        for cache in folder.glob("*.aot"):
            with cache.open("rb") as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)


def cache_options(folder: Path, program: str, may_record: bool) -> list[str]:
    cache = folder / f"{program}.aot"
    if cache.exists():
        return [_QUIET, *_CLASSES_ONLY, f"-XX:AOTCache={cache}"]
    if may_record and os.access(folder, os.W_OK):
        return [_QUIET, _RECORD, f"{_RECORDING}{folder / program}.{token_hex(4)}"]
    return []


def make_cache(command: list[str], whole: bool) -> None:
    """After a program has ended: if it recorded, make the cache of that, and drop the recording."""
    if _RECORD not in command:
        return
    recording = Path(command[command.index(_RECORD) + 1].removeprefix(_RECORDING))
    cache, draft = recording.with_suffix(".aot"), Path(f"{recording}.draft")
    java = [word for word in command[: command.index("-cp") + 2] if word != _RECORD]
    # The mark of a store's processes is the second word, and this one must not pass for such.
    java[1] = "-XX:AOTMode=create"
    try:
        if whole and not cache.exists():
            with suppress(OSError, subprocess.CalledProcessError):
                subprocess.run([*java, f"-XX:AOTCache={draft}"], check=True, capture_output=True)
                draft.replace(cache)
    finally:
        # Once there is a cache, so go the recordings that killed runs have left.
        left = (
            cache.parent.glob(f"{cache.stem}.????????*") if cache.exists() else [recording, draft]
        )
        for file in left:
            file.unlink(missing_ok=True)


def _add_unsigned(jar: Path, target: Path) -> None:
    with ZipFile(jar) as source:
        kept = [entry for entry in source.infolist() if not _SIGNATURE.fullmatch(entry.filename)]
        changed = changed_entries(source)
        if len(kept) == len(source.infolist()) and not changed:
            target.symlink_to(os.path.relpath(jar, target.parent))
            return
        with ZipFile(target, "w") as copy:
            for entry in kept:
                if entry.filename not in changed:
                    copy.writestr(entry.filename, source.read(entry))
            for name, content in changed.items():
                copy.writestr(name, content)

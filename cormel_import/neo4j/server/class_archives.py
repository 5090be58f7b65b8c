"""Java's class-data archives, which halve the time that Neo4j's programs take to start.

The first run of each program leaves an archive when it ends, and later runs map it. An archive
that does not fit is ignored by Java.
"""

import subprocess
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

_RECORD = "-XX:ArchiveClassesAtExit="


def archive_options(folder: Path, program: str, java: list[str]) -> list[str]:
    """`java` is the command with the options that every run has."""
    base, top = folder / "base.jsa", folder / f"{program}.jsa"
    if not base.exists():
        with suppress(OSError, subprocess.CalledProcessError):
            folder.mkdir(exist_ok=True)
            draft = folder / f"base.{token_hex(4)}"
            dump = [*java, "-Xshare:dump", f"-XX:SharedArchiveFile={draft}"]
            subprocess.run(dump, check=True, capture_output=True)
            draft.replace(base)
    if not base.exists():
        return []
    quiet = "-Xlog:cds*=off,aot*=off"
    if top.exists():
        return [quiet, f"-XX:SharedArchiveFile={base}:{top}"]
    return [
        quiet,
        f"-XX:SharedArchiveFile={base}",
        f"{_RECORD}{top.with_suffix(f'.{token_hex(4)}')}",
    ]


def keep_archive(command: list[str], whole: bool) -> None:
    """After a program has ended: put the archive that it left in place, or discard it."""
    for option in command:
        if option.startswith(_RECORD):
            draft = Path(option.removeprefix(_RECORD))
            with suppress(OSError):
                draft.replace(draft.with_suffix(".jsa")) if whole else draft.unlink()

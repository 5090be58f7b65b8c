"""Define what the readers of lake tables take and return, and open a table with the right one."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cormel_import.errors import BadFileError, CormelError
from cormel_import.extras import require_extra
from cormel_import.files.lakes import (
    LakeFormat,
    is_iceberg_metadata,
    lake_format,
    refuse_lake_tables,
)
from cormel_import.files.s3.access import S3Access
from cormel_import.files.s3.mirror import exists, mirror_of

# Each format's extra, which is also the name of its reader's module, and the library in it.
_READERS = {LakeFormat.DELTA: ("delta", "deltalake"), LakeFormat.ICEBERG: ("iceberg", "pyiceberg")}
# These come from saving the rows, and are no fault of the table.
_MACHINE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM)
_MAX_CAUSE_CHARACTERS = 600
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Snapshot(NamedTuple):
    """Represents one version of a table. No later write to the table changes its rows."""

    # How a message names it, as in `version 3`.
    name: str
    columns: list[str]
    # Takes some of the columns, and returns their rows as a lazy frame or as an Arrow stream.
    scan: Callable[[list[str]], Any]


class NoSuchVersionError(CormelError):
    """A table lacks the version that was asked for."""


@dataclass(frozen=True)
class LakeTable:
    """Represents a table by its folder or, for Iceberg, by one of its metadata files."""

    path: Path
    format: LakeFormat

    @cached_property
    def access(self) -> S3Access | None:
        """Return how the table's bucket is reached, or None for a local table."""
        mirror = mirror_of(self.path)
        return mirror.access(self.path) if mirror else None

    def open(self, version: str | None) -> Snapshot:
        """Read the log up to a version, or to its end."""
        reader = import_module(f"{__package__}.{_READERS[self.format][0]}")
        with self.reporting_errors():
            snapshot: Snapshot = reader.open_snapshot(self, version)
        return snapshot

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Turn a library's error into one that names the table. They raise errors of any class."""
        try:
            yield
        except (CormelError, MemoryError):
            raise
        except (Exception, pl.exceptions.PanicException) as error:
            if isinstance(error, OSError) and error.errno in _MACHINE_ERRORS:
                raise
            text = self.access.hide_credentials(str(error)) if self.access else str(error)
            cause = " ".join(_TERMINAL_COLOUR.sub("", text).split())[:_MAX_CAUSE_CHARACTERS]
            cause = cause.rstrip(".") or type(error).__name__
            raise BadFileError(
                self.path, f"is {self.format} that cannot be read: {cause}"
            ) from None


def find_lake_table(path: Path) -> LakeTable | None:
    """Return the table that a path names, or None. Raise if that table's format cannot be read."""
    if not exists(path):
        return None
    if path.is_dir():
        kind = lake_format(path)
    else:
        kind = LakeFormat.ICEBERG if is_iceberg_metadata(path) else None
    if kind is None:
        return None
    if kind not in _READERS:
        refuse_lake_tables([path])
    extra, library = _READERS[kind]
    require_extra(extra, f"{path} is {kind}, which", library)
    return LakeTable(path, kind)

"""Describe what went wrong or deserves attention in a run that succeeded."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypedDict

from cormel_import.progress import Progress


class DamagedFile(TypedDict):
    """Represents a file that `--skip-damaged` skipped.

    `cause` continues a sentence that `name` starts.
    """

    name: str
    cause: str


@dataclass
class Rejects:
    """Holds the rows, lines or messages that a run could not use. It is false if there are none."""

    count: int = 0
    # The place and the reason of the first few.
    first: list[str] = field(default_factory=list)
    # The file that has all of them, as they were in the input.
    file: str | None = None
    # How many were rejected for each reason. Reasons that differ only in a value count as one.
    reasons: dict[str, int] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.count > 0


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    """Holds the fields that every command which reads input has in its result."""

    damaged: list[DamagedFile]
    # The notes that the command line prints on standard error.
    notices: list[str]
    # The time that each stage took.
    seconds: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class RecordDiagnostics(Diagnostics):
    """Holds the diagnostics of a command that can reject single records and go on."""

    rejected: Rejects


class DiagnosticFields(TypedDict):
    """Holds the keyword arguments that fill the `Diagnostics` of a result."""

    damaged: list[DamagedFile]
    notices: list[str]
    seconds: dict[str, float]


def diagnostics(progress: Progress, damaged: Iterable[DamagedFile] = ()) -> DiagnosticFields:
    """Return the diagnostics of the run that `progress` has followed."""
    return {"damaged": list(damaged), "notices": progress.notices, "seconds": progress.seconds}

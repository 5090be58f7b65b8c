"""Define the errors that users see. Each says what failed, where, and what to do next."""

from pathlib import Path


class CormelError(Exception):
    """Is the base class of expected failures, whose messages are shown without a traceback."""


class BadFileError(CormelError):
    """An input file cannot be used.

    `cause` continues a sentence that starts with the path, as in "is empty".
    """

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path} {self.cause}."


class UnavailableError(CormelError):
    """A server is down, and may come back."""


class LockedError(CormelError):
    """Another run is using the database, or this run has lost its lock on it."""


class SyncRefusedError(CormelError):
    """A sync stopped before it wrote, because of what it would have deleted."""

    def __init__(self, reasons: list[str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        return "\n".join(["The sync stopped, and nothing was written.", *self.reasons])


class SyncUnavailableError(UnavailableError):
    """A sync could not reach or lock its database. Running it again later finishes it."""

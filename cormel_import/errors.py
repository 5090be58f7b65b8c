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

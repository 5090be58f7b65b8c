"""Declare the results of the `tables` commands."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from cormel_import.results.diagnostics import RecordDiagnostics
from cormel_import.results.feeds import WrittenGraph

# How sure a draft is of a guess, from most to least. "declared" means that the file states it.
Certainty = Literal["declared", "sure", "likely", "possible"]


class SourceCounts(TypedDict):
    """Says how many rows one source of a mapping has."""

    # All its rows, including the malformed ones.
    rows: int
    # The rows that could not be read, which are rejected.
    malformed: int
    # The rows that gave nothing because their `explode` column is empty.
    childless: int


class EntryCounts(TypedDict):
    """Holds what one entry of a mapping did with its rows.

    The last five counts add up to `rows`.
    """

    # Its label or type, or `{from: column}` if that comes from the rows.
    name: str
    makes: Literal["nodes", "relationships"]
    source: str
    rows: int
    used: int
    # The rows that `where` excluded.
    filtered: int
    # The rows whose start or end is empty, which give no relationship.
    empty_end: int
    # The rows whose start or end matches no node, under `missing: skip`.
    skipped: int
    # The rejected rows.
    set_aside: int


class RowCounts(TypedDict):
    """Holds what became of every row in a run, by source and by entry."""

    sources: dict[str, SourceCounts]
    entries: list[EntryCounts]


class Guess(TypedDict):
    """Represents one guess in a drafted mapping: a key, a foreign key, or a way to read a file."""

    table: str
    guess: str
    certainty: Certainty
    why: str


@dataclass(frozen=True, kw_only=True)
class TablesResult(RecordDiagnostics):
    """Holds the result of `tables_check`, `tables_build_csv` and `tables_load`."""

    # These two account for every row.
    sources: dict[str, SourceCounts]
    entries: list[EntryCounts]
    written: WrittenGraph


@dataclass(frozen=True)
class DraftResult:
    """Holds the result of `tables_draft`."""

    out: str
    guesses: list[Guess]

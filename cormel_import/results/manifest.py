"""Declare the content of `manifest.json`, which describes a folder of import CSVs.

The manifest is a stored format. It holds nothing that varies between runs on the same input.
"""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from cormel_import.results.diagnostics import DamagedFile
from cormel_import.results.events import EventCounts, StatusCounts
from cormel_import.results.tables import EntryCounts, SourceCounts

# The options that decide a source's graph, as values that JSON can hold.
SourceOptions = Mapping[str, object]


class FileCounts(TypedDict, total=False):
    """Holds what a CorMel source found in one of its files."""

    trees: int
    # The trees that `--filter-first` kept, or else all of them.
    trees_taken: int
    events: int


class FileIdentity(TypedDict):
    """Holds the name, size and SHA-256 of an input file."""

    name: str
    size: int
    checksum: str


class ManifestFile(FileIdentity, FileCounts):
    """Represents an input file, as a manifest lists it."""


class SourceDetails(TypedDict, total=False):
    """Holds the fields that only some sources add to a manifest."""

    # Every source on the keyed engine counts what it read, under names of its own.
    counts: dict[str, int]

    # CorMel trees.
    trees: int
    distinct_trees: int
    key_clashes: dict[str, int]
    statuses: StatusCounts
    events: EventCounts | None

    # Tables.
    sources: dict[str, SourceCounts]
    entries: list[EntryCounts]

    # A JSON object that the database keeps for later appends. Only its source reads it.
    load_record: Mapping[str, object]


class Manifest(SourceDetails):
    """Holds the content of `manifest.json`."""

    format_version: int
    made_by: str
    # A digest of the inputs and options, by which a load knows that it can reuse the CSVs.
    # It is None if any input was skipped or rejected.
    fingerprint: str | None
    options: SourceOptions
    inputs: list[ManifestFile]
    event_files: NotRequired[list[ManifestFile]]
    damaged: list[DamagedFile]
    # The counts by label and by relationship type.
    nodes: dict[str, int]
    relationships: dict[str, int]
    duplicates_merged: dict[str, int]
    # For labels in `nodes`: how many nodes that are counted under another label have them too.
    further_labels: NotRequired[dict[str, int]]
    # Cypher statements that set the values which the importer cannot read from CSV.
    after_import: NotRequired[list[str]]

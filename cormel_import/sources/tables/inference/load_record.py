"""Convert the load record to and from the JSON that a database stores.

The *load record* says how each source's columns were read, and how its rows were numbered. With it,
an append reads its files as one load of all the files would have. It holds names, types and
checksums, and no value of any row. Its JSON keys are in users' databases, and must not change.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.sources.tables.inference.column_types import ChosenFormats
from cormel_import.sources.tables.inference.conventions import Observation
from cormel_import.sources.tables.mapping.model import TableMapping

FORMAT_VERSION = 1


@dataclass(frozen=True)
class NumberedFile:
    """Holds a file whose rows `row_number` has numbered. `checksum` covers its first `size` bytes.

    It is stored as a list, so the order of the fields must not change.
    """

    name: str
    size: int
    checksum: str
    first_row: int
    rows: int


@dataclass(frozen=True)
class SourceRecord:
    """Holds what the loads so far have found in one source."""

    name: str
    # The entries that read it, as `entry_names` gives them, and what those have made.
    entries: list[str]
    labels: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    # Every column. Only those of text have formats.
    columns: dict[str, ChosenFormats] = field(default_factory=dict)
    numbered_files: list[NumberedFile] = field(default_factory=list)
    # The further labels that its entries have taken from columns.
    extra_labels: list[str] = field(default_factory=list)
    # The properties of each `scope`, by the `entry_name` of its label or type.
    scopes: dict[str, list[str]] = field(default_factory=dict)

    def covers(self, other: "SourceRecord") -> bool:
        """Return True if it has all the labels, types and columns that another record has."""
        return (
            set(self.labels) >= set(other.labels)
            and set(self.types) >= set(other.types)
            and set(self.extra_labels) >= set(other.extra_labels)
            and self.columns.keys() >= other.columns.keys()
        )


def entry_name(name: str, is_label: bool) -> str:
    """Write a label as `(Label)`, and a type as `[TYPE]`."""
    return f"({name})" if is_label else f"[{name}]"


def entry_names(mapping: TableMapping, source: str) -> list[str]:
    """Name the entries that read a source.

    Any scopes of the mapping follow each name, so that each scope has a record of its own.
    """
    nodes = (entry for entry in mapping.nodes if entry.source == source)
    labels = {entry_name(entry.label.written.text, is_label=True) for entry in nodes}
    relationships = (entry for entry in mapping.relationships if entry.source == source)
    types = {entry_name(entry.type.written.text, is_label=False) for entry in relationships}
    scopes = sorted({json.dumps(entry.scope) for entry in mapping.entries if entry.scope})
    return sorted(name + "".join(scopes) for name in labels | types)


def names_from_columns(record: SourceRecord, are_labels: bool) -> list[str]:
    """Return a source's labels, or its types, less those that one of its entries spells out."""

    def is_spelt_out(name: str) -> bool:
        written = entry_name(name, are_labels)
        return any(entry == written or entry.startswith(written + "{") for entry in record.entries)

    return [
        name for name in (record.labels if are_labels else record.types) if not is_spelt_out(name)
    ]


def match_records(
    mapping: TableMapping, records: Iterable[SourceRecord], follows_renames: bool
) -> dict[str, SourceRecord]:
    """Find each source's record: by its name or, if it has been renamed, by its entries."""
    unclaimed = list(records)
    matched = {}
    # Matches by name come first, so that a renamed source cannot claim another's record.
    for allows_renaming in (False, follows_renames):
        for name in mapping.sources:
            if name in matched:
                continue
            entries = entry_names(mapping, name)
            candidates = [
                record
                for record in unclaimed
                if (record.name == name and set(record.entries) & set(entries))
                or (allows_renaming and record.entries == entries)
            ]
            if len(candidates) == 1:
                matched[name] = candidates[0]
                unclaimed.remove(candidates[0])
    return matched


def to_json(records: Iterable[SourceRecord]) -> dict[str, Any]:
    """Return the stored form, which is the same for the same input."""
    sources = [
        {
            "name": record.name,
            "entries": record.entries,
            "labels": record.labels,
            "types": record.types,
            "columns": {name: _formats_to_json(chosen) for name, chosen in record.columns.items()},
            "numbered": [list(astuple(file)) for file in record.numbered_files],
            **({"extra_labels": record.extra_labels} if record.extra_labels else {}),
            **({"scopes": record.scopes} if record.scopes else {}),
        }
        for record in records
    ]
    return {"version": FORMAT_VERSION, "sources": sources}


def from_json(stored: Mapping[str, Any] | None) -> list[SourceRecord]:
    """Read the stored form. A database without a record gives no sources."""
    if stored is None:
        return []
    if stored["version"] > FORMAT_VERSION:
        raise CormelError(
            "A later release of cormel-import has loaded this database. Upgrade to append to it."
        )
    return [
        SourceRecord(
            source["name"],
            source["entries"],
            source["labels"],
            source["types"],
            {name: _formats_from_json(chosen) for name, chosen in source["columns"].items()},
            [NumberedFile(*file) for file in source["numbered"]],
            source.get("extra_labels", []),
            source.get("scopes", {}),
        )
        for source in stored["sources"]
    ]


def _formats_to_json(chosen: ChosenFormats) -> list[dict[str, Any]]:
    return [
        {
            "fits": sorted(observation.formats),
            "clues": sorted(observation.clues),
            "read_as": value_format,
        }
        for observation, value_format in chosen.items()
    ]


def _formats_from_json(stored: list[dict[str, Any]]) -> ChosenFormats:
    return {
        Observation(frozenset(item["fits"]), frozenset(item["clues"])): item["read_as"]
        for item in stored
    }

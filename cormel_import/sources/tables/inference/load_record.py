"""The load record: how each source's columns were read, and how its rows were numbered.

An append reads its files as one load of all the files would have, by what this record says of the
earlier ones. It holds names, types and checksums, and no value of any row.
"""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.sources.tables.inference.column_types import Readings
from cormel_import.sources.tables.inference.conventions import Observation
from cormel_import.sources.tables.mapping.model import NodeEntry, TableMapping

FORMAT_VERSION = 1


@dataclass(frozen=True)
class NumberedFile:
    """A file whose rows `row_number` has numbered. `checksum` covers its `size` bytes."""

    name: str
    size: int
    checksum: str
    first_row: int
    rows: int


@dataclass(frozen=True)
class SourceRecord:
    """What the loads so far have found in one source.

    `entries` names the mapping's entries that read it. `labels` and `types` are what those made.
    `columns` has every column, with readings for those of text.
    """

    name: str
    entries: list[str]
    labels: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    columns: dict[str, Readings] = field(default_factory=dict)
    numbered: list[NumberedFile] = field(default_factory=list)


def entries_reading(mapping: TableMapping, source: str) -> list[str]:
    """Name the entries that read a source, by the label or the type that each gives."""
    names = (
        f"({entry.label.given.text})"
        if isinstance(entry, NodeEntry)
        else f"[{entry.type.given.text}]"
        for entry in mapping.entries
        if entry.source == source
    )
    return sorted(set(names))


def records_for(mapping: TableMapping, records: Iterable[SourceRecord]) -> dict[str, SourceRecord]:
    """Find each source's record: by its name, or by its entries if it has been renamed."""
    unclaimed = list(records)
    found = {}
    for is_by_name in (True, False):
        for name in (name for name in mapping.sources if name not in found):
            entries = entries_reading(mapping, name)
            matches = [
                record
                for record in unclaimed
                if (record.name == name and set(record.entries) & set(entries))
                or (not is_by_name and record.entries == entries)
            ]
            if len(matches) == 1:
                found[name] = matches[0]
                unclaimed.remove(matches[0])
    return found


def as_json(records: Iterable[SourceRecord]) -> dict[str, Any]:
    """Return the stored form, which is the same for the same input."""
    sources = [
        {
            "name": record.name,
            "entries": record.entries,
            "labels": record.labels,
            "types": record.types,
            "columns": {
                name: _readings_as_json(readings) for name, readings in record.columns.items()
            },
            "numbered": [list(astuple(file)) for file in record.numbered],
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
            {name: _readings_from_json(readings) for name, readings in source["columns"].items()},
            [NumberedFile(*file) for file in source["numbered"]],
        )
        for source in stored["sources"]
    ]


def _readings_as_json(readings: Readings) -> list[dict[str, Any]]:
    return [
        {
            "fits": sorted(observation.spellings),
            "clues": sorted(observation.clues),
            "read_as": spelling,
        }
        for observation, spelling in readings.items()
    ]


def _readings_from_json(stored: list[dict[str, Any]]) -> Readings:
    return {
        Observation(frozenset(reading["fits"]), frozenset(reading["clues"])): reading["read_as"]
        for reading in stored
    }

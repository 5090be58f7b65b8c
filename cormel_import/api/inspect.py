"""Implement `inspect`, which looks into files of traces, and into Avro files of any schema."""

from collections.abc import Iterator
from typing import Any

from cormel_import.api.command import command
from cormel_import.api.inputs import open_files
from cormel_import.options.traces import Inspect, InspectContent
from cormel_import.results.traces import InspectResult


@command
def inspect(options: Inspect) -> InspectResult:
    """Count what each file holds, and what they hold together. Every record is checked."""
    return open_files(options).statistics()


@command
def inspect_schemas(options: InspectContent) -> list[Any]:
    """Return the distinct schemas of Avro files, as JSON values.

    For traces, return one schema, which has the types of their attributes by label.
    """
    return open_files(options).schemas()


@command
def inspect_records(options: InspectContent) -> Iterator[Any]:
    """Yield every record or trace, as a value that `json.dumps` takes and `select` reads back."""
    return open_files(options).records()

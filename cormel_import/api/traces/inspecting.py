"""`inspect`, for traces."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cormel_import.api import options as o
from cormel_import.api.traces.opening import Tally, captured, tallied
from cormel_import.formats.column_names import name_of
from cormel_import.graph.values import neo4j_type
from cormel_import.sources.spans.otlp_writer import as_otlp
from cormel_import.sources.spans.readers.detection import SpanInputs
from cormel_import.sources.spans.statistics import FileCensus, census


@dataclass(frozen=True)
class InspectedTraces(Tally):
    files: list[FileCensus]
    services: list[str]


def inspect(inputs: SpanInputs, options: o.Followed) -> InspectedTraces:
    with captured(inputs, options) as (found, workers, _):
        files, counts, services = census(found, workers)
    return InspectedTraces(**tallied(counts), files=files, services=services)


def attribute_types(inputs: SpanInputs, options: o.Followed) -> dict[str, dict[str, list[str]]]:
    """By label, and by the name that each has in the graph."""
    types: dict[str, dict[str, list[str]]] = {}
    with captured(inputs, options) as (found, _, _):
        named = (
            (own, name_of(column), neo4j_type(dtype)) for own, column, dtype in found.attributes
        )
        for owner, name, kind in sorted(named):
            types.setdefault(owner, {}).setdefault(name, []).append(kind)
    return types


def each_trace(inputs: SpanInputs, options: o.Followed) -> Iterator[Any]:
    with captured(inputs, options) as (found, _, _):
        for buckets in found.ranges:
            yield from as_otlp(found.spills, (buckets, None))

"""Read chosen traces into memory."""

from collections.abc import Callable
from functools import partial

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.table import detached
from cormel_import.formats.column_names import name_of
from cormel_import.sources.spans.assembly.partitions import Spills
from cormel_import.sources.spans.assembly.resources import resources_of
from cormel_import.sources.spans.assembly.span_frames import SPAN_ROW, describe
from cormel_import.sources.spans.assembly.structure import OUTLINE
from cormel_import.sources.spans.choosing import Portion, assembled
from cormel_import.sources.spans.held import SPAN_KEY, SpanBatch


def hold(
    spills: Spills,
    portions: list[Portion],
    workers: Workers,
    wanted: Callable[[str], bool],
    with_events: bool = False,
) -> SpanBatch:
    """Of the attributes of spans and resources, only those whose names are `wanted`."""
    found = workers.map("assemble", partial(_frames, spills, wanted, with_events), portions)
    spans, events = (pl.concat(frames, how="diagonal") for frames in zip(*found, strict=True))
    return SpanBatch.of(spans, events, resources_of(spills, wanted))


def _frames(
    spills: Spills, wanted: Callable[[str], bool], with_events: bool, portion: Portion
) -> tuple[pl.DataFrame, pl.DataFrame]:
    found = assembled(spills, portion)
    described = describe(found)
    more = (
        own for own in described.spans if own.name not in found.spans and wanted(name_of(own.name))
    )
    events = described.events if with_events else described.events[:0]
    frames = (
        pl.DataFrame([*found.spans.select(*OUTLINE), *more]),
        found.spans.select(SPAN_KEY)[events[SPAN_ROW]].hstack(events.drop(SPAN_ROW)),
    )
    return detached(frames[0]), detached(frames[1])

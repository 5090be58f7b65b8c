"""Where `draw` and `export` get their traces: from files, or from a loaded database."""

from collections.abc import Callable
from functools import partial

from cormel_import.api.options import Picturing
from cormel_import.api.traces.opening import captured, check_options, choice_of
from cormel_import.errors import CormelError
from cormel_import.sources.spans.choosing import choose
from cormel_import.sources.spans.held import SpanBatch
from cormel_import.sources.spans.holding import hold
from cormel_import.sources.spans.readers.detection import find_traces
from cormel_import.tracing.summaries import CALL_COUNT

# Refuses so many traces, if they have too many nodes.
Check = Callable[[int, float], None]


def chosen_traces(
    options: Picturing, check: Check, with_attributes: bool, damaged: list[dict[str, str]]
) -> SpanBatch | None:
    """None if the input, or the database, has trees. Files that are left out go into `damaged`."""
    if options.db or options.uri:
        return _from_database(options, check, with_attributes)
    if not (inputs := find_traces(options.inputs, options.columns)):
        if options.trace_ids:
            raise CormelError("--trace-id is for traces, and the input has none.")
        return None
    choice = choice_of(options)
    with captured(inputs, options) as (found, workers, _):
        damaged += found.damage_report()
        chosen = choose(found, choice, workers)
        check(chosen.traces, chosen.traces + chosen.spans)
        wanted = partial(_every, with_attributes)
        return hold(found.spills, chosen.portions, workers, wanted, options.with_messages)


def _from_database(options: Picturing, check: Check, with_attributes: bool) -> SpanBatch | None:
    from cormel_import.neo4j.bolt.sessions import connect
    from cormel_import.sources.spans.database.reader import (
        holds_only_traces,
        read_held,
        stored_outline,
    )

    progress = options.progress
    with connect(options.db or "", options.uri, options.database, progress) as session:
        if not (options.trace_ids or holds_only_traces(session)):
            return None
        check_options(options)
        choice = choice_of(options)
        with progress.stage("read the database"):
            chosen, _ = choice.in_outline(
                stored_outline(session, choice.criteria.asked()), progress
            )
            check(len(chosen), len(chosen) + int(chosen[CALL_COUNT].sum()))
            ids = chosen["traceId"].to_list()
            return session.execute_read(read_held, ids, with_attributes, options.with_messages)


def _every(is_wanted: bool, _: str) -> bool:
    return is_wanted

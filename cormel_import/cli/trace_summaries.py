"""The results of commands whose input was traces, as lines of text."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cormel_import.cli import summaries
from cormel_import.cli.summaries import Lines, damaged, plural, seconds
from cormel_import.cli.terminal import table

if TYPE_CHECKING:
    from cormel_import.api.traces.appending import AppendedTraces
    from cormel_import.api.traces.building import BuiltTraces, LoadedTraces, TraceGraph
    from cormel_import.api.traces.inspecting import InspectedTraces
    from cormel_import.api.traces.opening import Tally
    from cormel_import.api.traces.reporting import TraceReport
    from cormel_import.api.traces.selecting import SelectedTraces

_FURTHER = {
    "repeats": "Spans that came again, and count once",
    "id_clashes": "Spans that share an id with another, and got a suffix",
    "other_signals": "Lines or messages of logs and metrics, passed over",
    "loose_links": "Links to spans that are not loaded, kept in otel.links",
    "already_there": "Spans that the database already had",
}


def _built(result: BuiltTraces) -> Lines:
    yield from _graph(result)
    yield from summaries.own_import(result.out, result.mending)


def _loaded(result: LoadedTraces) -> Lines:
    yield from _graph(result)
    yield from summaries.new_database(result.reused_csv, result.server)


def _appended(result: AppendedTraces) -> Lines:
    yield from _tally(result, "")
    yield ""
    yield from table(("Label or type", "New"), (result.nodes | result.relationships).items())
    yield from damaged(result.damaged)
    yield from seconds(result.seconds)


def _inspected(result: InspectedTraces) -> Lines:
    yield from table(
        ("File", "Form", "Spans", "Traces", "From", "To"),
        (
            (
                f.name,
                f.form,
                f.spans,
                f.traces,
                *(t and t[:19] for t in (f.first_time, f.last_time)),
            )
            for f in result.files
        ),
    )
    yield ""
    yield from _tally(result, "")
    more = f", and {len(result.services) - 30:,} more" if result.services[30:] else ""
    yield f"Services: {', '.join(result.services[:30])}{more}"


def _selected(result: SelectedTraces) -> Lines:
    yield f"Wrote {result.traces:,} of {plural(result.traces_read, 'trace')} to {result.files[0]}."
    yield from damaged(result.damaged)


def _reported(result: TraceReport) -> Lines:
    yield f"Traces: {result.failed:,} failed, {result.healthy:,} healthy"
    yield from (f"Note: {warning}" for warning in result.warnings)
    yield from damaged(result.damaged)
    yield from summaries.findings(result)


def _graph(result: TraceGraph) -> Lines:
    yield from _tally(result, f", from {plural(len(result.inputs), 'file')}")
    yield ""
    yield from table(("Label or type", "Count"), (result.nodes | result.relationships).items())
    yield ""
    yield from damaged(result.damaged)
    yield from seconds(result.seconds)


def _tally(result: Tally, source: str) -> Lines:
    yield (
        f"{plural(result.traces, 'trace')} with {plural(result.spans, 'span')}{source}: "
        f"{result.failed:,} failed, {result.incomplete:,} incomplete."
    )
    for name, words in _FURTHER.items():
        if count := getattr(result, name, 0):
            yield f"{words}: {count:,}"


# By the name of a result's class, which is not imported until it is needed.
BY_RESULT: dict[str, Callable[[Any], Lines]] = {
    "BuiltTraces": _built,
    "LoadedTraces": _loaded,
    "AppendedTraces": _appended,
    "InspectedTraces": _inspected,
    "SelectedTraces": _selected,
    "TraceReport": _reported,
}

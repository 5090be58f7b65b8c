"""`report`, for CorMel's trees: judged by their events, or by themselves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from cormel_import.api import reports, signatures
from cormel_import.errors import CormelError
from cormel_import.files.input_paths import as_paths
from cormel_import.report.analysis import Incident, analyse
from cormel_import.report.redaction import Redactor
from cormel_import.sources.cormel.avro.extraction import keep_rows
from cormel_import.sources.cormel.calls import call_table
from cormel_import.sources.cormel.choosing import Choice, Chosen, choose
from cormel_import.sources.cormel.database.cypher import query_for
from cormel_import.sources.cormel.model import U, segment_labels
from cormel_import.sources.cormel.redaction import FIELD, FOOTNOTE, BookingMasker
from cormel_import.sources.cormel.resolver.in_memory import whole_graph
from cormel_import.sources.cormel.summaries import lots_of, survey
from cormel_import.sources.events.accounting import EventAccount, EventReports
from cormel_import.sources.events.table import distinct
from cormel_import.sources.events.tables import SUMMARISED, TITLES, summaries
from cormel_import.tracing.calls import FAILED, TRACE_KEY, WEIGHT
from cormel_import.tracing.failure_rules import ERRORS, EVENTS, FailureRule, has_ok_status
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import KEY_HASH, fair_sample

# Trees that events have judged are dear, so more of them are compared.
MOST_NAMED = 50_000


@dataclass(frozen=True)
class Report(reports.Answered):
    """`trees` are those that events name, if they name healthy ones too, or else all."""

    trees_read: int
    trees: int
    without_status: int
    events: EventAccount | None


def report(
    failure: FailureRule | None, options: signatures.IncidentReport, targets: reports.Targets
) -> Report:
    progress, wants_events = options.progress, failure is None or failure.kind == EVENTS
    if as_paths(options.events) and not wants_events:
        raise CormelError(f"--failed {options.failed} judges by the trees, so leave out --events.")
    files = EventReports.from_paths(options.unmatched, options.keys)
    choice = Choice(
        options.events,
        reports=files,
        skip_damaged=options.skip_damaged,
        # Making the copies is what finds the damaged files.
        copy_all=options.skip_damaged,
        ignore_events=not wants_events,
        note=FIELD,
    )
    with choose(options.inputs, choice, options.workers, progress) as chosen:
        events = chosen.inputs.events
        if failure and failure.kind == EVENTS and events is None:
            raise CormelError(
                "--failed events needs events: put them in the folder, or pass --events."
            )
        failure = failure or FailureRule(ERRORS if events is None else EVENTS)
        incident, bookings, trees = _incident(chosen, failure, options.seed)
        messages = [] if events is None else [distinct(events).select(SUMMARISED)]
        redactor = Redactor(incident.traces, messages)
        analysis = analyse(incident.redacted(redactor), options.seed, progress)

    def redact(text: str) -> str:
        return bookings.masked_texts([redactor.redact(text)])[0]

    account, tables = chosen.events, {}
    if account and messages:
        account = replace(account, first_without_key=list(map(redact, account.first_without_key)))
        counted = summaries(bookings.masked_events(redactor.redact_table(messages[0])))
        tables = {TITLES[name]: rows.to_dicts() for name, rows in counted.items() if _says(rows)}
    result = Report(
        out=str(options.out),
        **analysis.results,
        warnings=list(map(redact, chosen.inputs.warnings)),
        damaged=reports.redact_damage(chosen.inputs.damage_report(), redact),
        seconds=progress.seconds,
        trees_read=chosen.read,
        trees=trees,
        without_status=trees - analysis.results["failed"] - analysis.results["healthy"],
        events=account,
    )
    targets.write(result, analysis, options, event_tables=tables, footnote=FOOTNOTE)
    return result


def _incident(
    chosen: Chosen, failure: FailureRule, seed: int
) -> tuple[Incident, BookingMasker, int]:
    """With the number of trees that the sample was drawn from."""
    inputs, workers = replace(chosen.inputs), chosen.workers
    found = survey(inputs, (), workers)
    are_named = failure.kind == EVENTS and has_ok_status(found.outline)
    if failure.kind == EVENTS and not are_named:
        inputs = replace(chosen.whole)
        found = survey(inputs, (), workers)
    judged = failure.label(found.outline)
    if are_named:
        sample = fair_sample(judged, MOST_NAMED, math.inf, seed)
    else:
        sample = fair_sample(judged, reports.MOST_TREES, reports.MOST_CALLS, seed)
    kept = keep_rows(inputs, found.rows_of(sample), workers, chosen.scratch, FIELD)
    with workers.progress.stage("build the graph"):
        graph = whole_graph(inputs, segment_labels(skip_ae=True))
        labels = graph.nodes[U].select(pl.col("TreeKey").alias(TRACE_KEY), lots_of(graph.nodes[U]))
        labels = labels.unique().join(sample, on=KEY_HASH).select(TRACE_KEY, FAILED, WEIGHT)
        bookings = BookingMasker(pl.concat([chosen.noted, *kept.noted]), graph)
        traces = call_table(bookings.masked_graph(graph))
        roots = traces.roots.drop(FAILED).join(labels, on=TRACE_KEY, maintain_order="left")

    def survey_all(conditions: Sequence[Condition]) -> pl.DataFrame:
        outline = found.outline
        if conditions or are_named:
            outline = survey(
                chosen.whole, list(map(bookings.unmasked, conditions)), workers
            ).outline
        return bookings.masked_kinds(outline)

    incident = Incident(
        replace(traces, roots=roots),
        failure,
        survey_all,
        partial(query_for, with_status=failure.kind == EVENTS),
        lambda condition: bookings.unmasked(condition) != condition,
    )
    return incident, bookings, len(judged)


def _says(table: pl.DataFrame) -> bool:
    """Whether it has more than the events' types and statuses, or is the table of those."""
    own = table.drop("Type", "TransactionStatus", "Count", strict=False)
    return not own.width or any(value for row in own.rows() for value in row)

"""`report`, for traces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from cormel_import.api import reports, signatures
from cormel_import.api.traces.opening import captured
from cormel_import.errors import CormelError
from cormel_import.report.analysis import Incident, analyse
from cormel_import.report.features.model import FEWEST_TREES
from cormel_import.report.features.values import uncompared_attributes
from cormel_import.report.redaction import Redactor
from cormel_import.report.statistics.coverage import Recording, find_gaps, gap_notes
from cormel_import.sources.spans.calls import call_table, peer_fields
from cormel_import.sources.spans.choosing import portions_of
from cormel_import.sources.spans.database.cypher import query_for
from cormel_import.sources.spans.holding import hold
from cormel_import.sources.spans.readers.detection import SpanInputs
from cormel_import.sources.spans.summaries import service_activity, service_files, survey
from cormel_import.tracing.calls import FAILED, TRACE_NAME, WEIGHT
from cormel_import.tracing.failure_rules import AFTER, ERRORS, EVENTS, SLOW, FailureRule
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import fair_sample

# The property of a Trace by which the failed ones come first.
_ORDER = {ERRORS: "failed", SLOW: "durationMs", AFTER: "start"}
_MOST_NAMED = 5


@dataclass(frozen=True)
class TraceReport(reports.Answered):
    """`traces` of the `traces_read` were compared."""

    traces_read: int
    traces: int
    incomplete: int


def report(
    inputs: SpanInputs,
    failure: FailureRule | None,
    options: signatures.IncidentReport,
    targets: reports.Targets,
) -> TraceReport:
    failure = failure or FailureRule(ERRORS)
    if failure.kind == EVENTS:
        raise CormelError("--failed events is for CorMel's trees, and these are traces.")
    with captured(inputs, options) as (found, workers, _):
        outline = survey(found, (), workers)
        sample = fair_sample(
            failure.label(outline), reports.MOST_TREES, reports.MOST_CALLS, options.seed
        )
        held = hold(found.spills, portions_of(found, sample), workers, _every_attribute)
        traces = call_table(held)
        labels = sample.select("traceId", FAILED, WEIGHT)
        roots = traces.roots.drop(FAILED).join(labels, on="traceId", maintain_order="left")

        def survey_all(conditions: Sequence[Condition]) -> pl.DataFrame:
            answered = survey(found, conditions, workers) if conditions else outline
            return answered.rename({"traceId": TRACE_NAME})

        query = partial(query_for, peer_fields=peer_fields(held), order=_ORDER[failure.kind])
        traces = replace(traces, roots=roots)
        recording = Recording(partial(service_activity, found, workers), service_files(found))
        gaps = find_gaps(traces.labelled(), recording)
        redactor = Redactor(traces, held.attribute_tables())
        incident = Incident(traces, failure, survey_all, query, gaps=gaps).redacted(redactor)
        analysis = analyse(incident, options.seed, options.progress)
    warnings = list(found.warnings)
    if analysis.results["healthy"] and analysis.results["unexplained"] >= FEWEST_TREES:
        warnings += _uncompared_note(uncompared_attributes(held.attribute_tables()))
    result = TraceReport(
        out=str(options.out),
        **analysis.results,
        warnings=[*gap_notes(incident.gaps), *map(redactor.redact, warnings)],
        damaged=reports.redact_damage(found.damage_report(), redactor.redact),
        seconds=options.progress.seconds,
        traces_read=len(outline),
        traces=len(analysis.traces.traces),
        incomplete=len(outline) - int(outline["complete"].sum()),
    )
    targets.write(result, analysis, options)
    return result


def _uncompared_note(names: list[str]) -> list[str]:
    """Return a note on the attributes about which "Nothing stands out" says nothing, if any."""
    if not names:
        return []
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    listed = ", ".join(names[:_MOST_NAMED])
    return [f"Lists, fractions and long texts were not compared: those of {listed}{more}."]


def _every_attribute(_: str) -> bool:
    """Keep credentials too, so that they can be masked where other fields quote them."""
    return True

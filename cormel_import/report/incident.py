"""Prepare an incident for analysis: label its traces, sample them, and mask what is private.

The search for findings runs on a sample that is held in memory. Each finding is then counted in
the whole input, through `Incident.summarise`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.report.redaction import Redactor
from cormel_import.report.statistics.gaps import Gap, find_gaps
from cormel_import.tracing.calls import (
    FAILED,
    RESPONSE_TIME,
    START_TIME,
    TRACE_DURATION,
    TRACE_KEY,
    TRACE_START,
    WEIGHT,
    CallTable,
)
from cormel_import.tracing.failure_rules import (
    EVENTS,
    MEETS_RULE,
    WHERE,
    FailureRule,
    has_ok_status,
)
from cormel_import.tracing.field_predicates import require_known_field
from cormel_import.tracing.filters import TraceFilter
from cormel_import.tracing.narrowing import ALL_TRACES, Narrowing, narrowing_request
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.sampling import stratified_sample
from cormel_import.tracing.selection import require_traces
from cormel_import.tracing.store import Masker, ReportInput, StoreDiagnostics, TraceStore
from cormel_import.tracing.summaries import KEY_HASH, SummaryRequest, predicate_column

# Of a larger input, a random sample of this size is searched.
MAX_TRACES = 20_000
MAX_CALLS = 300_000
# Traces that events have marked OK or KO are scarce, so more of them are searched.
MAX_TRACES_WITH_STATUS = 50_000


@dataclass(frozen=True)
class MaskerChain:
    """Acts as one `Masker` for several, which were applied to the calls in this order."""

    maskers: Sequence[Masker]

    def mask_summaries(self, summaries: pl.DataFrame) -> pl.DataFrame:
        """Apply each masker in turn."""
        for masker in self.maskers:
            summaries = masker.mask_summaries(summaries)
        return summaries

    def unmask(self, condition: Condition) -> Condition:
        """Undo each masker, starting with the last."""
        for masker in reversed(self.maskers):
            condition = masker.unmask(condition)
        return condition

    def redact(self, text: str) -> str:
        """Mask a text, starting with the last masker, which finds whole credentials."""
        for masker in reversed(self.maskers):
            text = masker.redact(text)
        return text

    def redact_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Mask a table, in the same order as a text."""
        for masker in reversed(self.maskers):
            table = masker.redact_table(table)
        return table


@dataclass(frozen=True)
class Incident:
    """Holds a masked sample of traces, and the means to ask about all the others."""

    # The sample. Each trace has a WEIGHT, its times, and FAILED unless the rule cannot judge it.
    calls: CallTable
    rule: FailureRule
    masker: MaskerChain
    # The periods in which a service's spans are missing from the input.
    gaps: Sequence[Gap]
    # What the store gave for the sample, before credentials were masked.
    source: ReportInput
    # The whole input, and the part of it that the sample was drawn from, with its summaries.
    store: TraceStore
    population: TraceStore
    population_summaries: pl.DataFrame
    diagnostics: StoreDiagnostics
    # The traces that the report is about. "The whole input" means these, whatever the stores hold.
    narrowing: Narrowing
    # True if neither the user nor any event says what has failed, so the question is what changed.
    seeks_changes: bool

    def summarise(self, conditions: Sequence[Condition]) -> pl.DataFrame:
        """Return the masked, labelled summaries of the whole input, with these conditions."""
        summaries = self.population_summaries
        if conditions or self.population is not self.store:
            real_conditions = [self.masker.unmask(condition) for condition in conditions]
            summaries = self.narrowing.keep(_summarise(self.store, self.rule, real_conditions))
        return self.rule.label(self.masker.mask_summaries(summaries))

    def is_masked(self, condition: Condition) -> bool:
        """Return True if the condition has masked values, which the input therefore lacks."""
        return self.masker.unmask(condition) != condition


def prepare_incident(
    store: TraceStore,
    rule: FailureRule | None,
    seed: int,
    event_columns: Sequence[str],
    trace_filter: TraceFilter,
) -> Incident:
    """Sample the traces that pass a filter, labelled by `rule` or else by the default rule.

    The page will show the `event_columns` of the events, so secrets are sought there too.
    """
    default_rule = store.default_failure_rule()
    if rule and rule.kind == EVENTS and default_rule.kind != EVENTS:
        spelling = "event:" if rule.predicate else EVENTS
        raise CormelError(f"--failed {spelling} needs events: {store.terms.events_hint}.")
    seeks_changes = rule is None and default_rule.kind != EVENTS
    rule = rule or default_rule

    named = store.named_by_events() if rule.kind == EVENTS else store
    require_traces(named, store)
    population = named
    summaries = _summarise(named, rule)
    # If events mark no trace OK, then every trace that they do not name counts as healthy.
    compares_statuses = rule.kind == EVENTS and has_ok_status(summaries)
    if named is not store and not compares_statuses:
        population = store
        summaries = _summarise(store, rule)
    _check_predicate(rule, summaries, store.terms.noun)
    narrowing = _narrow(store, trace_filter)
    summaries = narrowing.keep(summaries)
    if summaries.is_empty():
        raise CormelError(f"Events name none of the trees that {narrowing.describe()}.")
    if compares_statuses:
        # The narrowing may have left out every tree that is OK.
        rule = replace(rule, events_report_ok=True)
        sample = stratified_sample(rule.label(summaries), MAX_TRACES_WITH_STATUS, math.inf, seed)
    else:
        sample = stratified_sample(rule.label(summaries), MAX_TRACES, MAX_CALLS, seed)

    source = population.read_for_report(sample, rule)
    if source.events is not None:
        source = replace(source, events=narrowing.keep(source.events))
    labels = source.key_hashes.join(sample, on=KEY_HASH).select(
        TRACE_KEY,
        FAILED,
        WEIGHT,
        pl.col(START_TIME).alias(TRACE_START),
        pl.col(RESPONSE_TIME).alias(TRACE_DURATION),
    )
    roots = source.calls.roots.drop(FAILED).join(labels, on=TRACE_KEY, maintain_order="left")
    calls = replace(source.calls, roots=roots)
    gaps = find_gaps(calls.labelled(), source.recording) if source.recording else []

    event_tables = [] if source.events is None else [source.events.select(event_columns)]
    redactor = Redactor(calls, [*source.attribute_tables, *event_tables])
    masked_gaps = [gap.rename_services(redactor.mask) for gap in gaps]
    masker = MaskerChain([*source.maskers, redactor])
    narrowing = narrowing.masked(masker.redact)
    source = replace(source, cypher=partial(source.cypher, narrowing=narrowing))
    return Incident(
        calls=_without_rule_field(redactor.mask_calls(calls), rule),
        rule=rule,
        masker=masker,
        gaps=masked_gaps,
        source=source,
        store=store,
        population=population,
        population_summaries=summaries,
        diagnostics=named.diagnostics(),
        narrowing=narrowing,
        seeks_changes=seeks_changes,
    )


def _summarise(
    store: TraceStore, rule: FailureRule, conditions: Sequence[Condition] = ()
) -> pl.DataFrame:
    """Return summaries that answer these conditions, and that the rule can label."""
    if not rule.predicate:
        return store.summaries(SummaryRequest(conditions))
    summaries = store.summaries(SummaryRequest([*conditions, rule.predicate]))
    return summaries.rename({predicate_column(len(conditions)): MEETS_RULE})


def _check_predicate(rule: FailureRule, summaries: pl.DataFrame, noun: str) -> None:
    """Refuse a rule about a field or a message that no trace has, which is probably misspelt."""
    if not rule.predicate:
        return
    require_known_field(rule.predicate, summaries[MEETS_RULE], noun)
    if rule.kind == EVENTS and not summaries[MEETS_RULE].any():
        raise CormelError(
            f"No tree has an event whose message contains {rule.predicate.text!r}. "
            "`cormel-import events` lists the messages."
        )


def _narrow(store: TraceStore, trace_filter: TraceFilter) -> Narrowing:
    if not trace_filter:
        return ALL_TRACES
    summaries = store.summaries(narrowing_request(trace_filter))
    return Narrowing.apply(trace_filter, summaries, store.terms.noun)


def _without_rule_field(table: CallTable, rule: FailureRule) -> CallTable:
    """Drop the attribute that defines failure, since a finding about it would restate the rule."""
    if rule.kind != WHERE or not rule.predicate:
        return table
    field = str(rule.predicate.field).lower()
    required = {*table.trace_id_columns, *table.call_id_columns, table.error_column}
    columns = {*table.roots.columns, *table.calls.columns, *table.hops.columns, *table.attributes}
    dropped = {column for column in columns - required if name_of(column).lower() == field}
    return replace(
        table,
        roots=table.roots.drop(dropped, strict=False),
        calls=table.calls.drop(dropped, strict=False),
        hops=table.hops.drop(dropped, strict=False),
        attributes={name: rows for name, rows in table.attributes.items() if name not in dropped},
        host_column=None if table.host_column in dropped else table.host_column,
    )

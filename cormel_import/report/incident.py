"""Prepare an incident for analysis: label its traces, sample them, and mask what is private.

The search for findings runs on a sample that is held in memory. Each finding is then counted in
the whole input, through `Incident.summarise`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.report.redaction import Redactor
from cormel_import.report.statistics.gaps import Gap, find_gaps
from cormel_import.tracing.calls import FAILED, TRACE_KEY, WEIGHT, CallTable
from cormel_import.tracing.failure_rules import EVENTS, FailureRule, has_ok_status
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.sampling import stratified_sample
from cormel_import.tracing.selection import require_traces
from cormel_import.tracing.store import Masker, ReportInput, StoreDiagnostics, TraceStore
from cormel_import.tracing.summaries import KEY_HASH, SummaryRequest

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

    # The sample. Each trace has a WEIGHT, and FAILED unless the rule cannot judge it.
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

    def summarise(self, conditions: Sequence[Condition]) -> pl.DataFrame:
        """Return the masked, labelled summaries of the whole input, with these conditions."""
        summaries = self.population_summaries
        if conditions or self.population is not self.store:
            real_conditions = [self.masker.unmask(condition) for condition in conditions]
            summaries = self.store.summaries(SummaryRequest(real_conditions))
        return self.rule.label(self.masker.mask_summaries(summaries))

    def is_masked(self, condition: Condition) -> bool:
        """Return True if the condition has masked values, which the input therefore lacks."""
        return self.masker.unmask(condition) != condition


def prepare_incident(
    store: TraceStore, rule: FailureRule | None, seed: int, event_columns: Sequence[str]
) -> Incident:
    """Sample a store's traces, labelled by `rule` or else by the store's default rule.

    The page will show the `event_columns` of the events, so secrets are sought there too.
    """
    default_rule = store.default_failure_rule()
    if rule and rule.kind == EVENTS and default_rule.kind != EVENTS:
        raise CormelError(f"--failed events needs events: {store.terms.events_hint}.")
    rule = rule or default_rule

    named = store.named_by_events() if rule.kind == EVENTS else store
    require_traces(named, store)
    population = named
    summaries = named.summaries(SummaryRequest())
    # If events mark no trace OK, then every trace that they do not name counts as healthy.
    compares_statuses = rule.kind == EVENTS and has_ok_status(summaries)
    if named is not store and not compares_statuses:
        population = store
        summaries = store.summaries(SummaryRequest())
    if compares_statuses:
        sample = stratified_sample(rule.label(summaries), MAX_TRACES_WITH_STATUS, math.inf, seed)
    else:
        sample = stratified_sample(rule.label(summaries), MAX_TRACES, MAX_CALLS, seed)

    source = population.read_for_report(sample, rule)
    labels = source.key_hashes.join(sample, on=KEY_HASH).select(TRACE_KEY, FAILED, WEIGHT)
    roots = source.calls.roots.drop(FAILED).join(labels, on=TRACE_KEY, maintain_order="left")
    calls = replace(source.calls, roots=roots)
    gaps = find_gaps(calls.labelled(), source.recording) if source.recording else []

    event_tables = [] if source.events is None else [source.events.select(event_columns)]
    redactor = Redactor(calls, [*source.attribute_tables, *event_tables])
    masked_gaps = [gap.rename_services(redactor.mask) for gap in gaps]
    return Incident(
        calls=redactor.mask_calls(calls),
        rule=rule,
        masker=MaskerChain([*source.maskers, redactor]),
        gaps=masked_gaps,
        source=source,
        store=store,
        population=population,
        population_summaries=summaries,
        diagnostics=named.diagnostics(),
    )

"""Filter trace summaries by status, start time, slowness and predicates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time

import polars as pl

from cormel_import.choices import StatusFilter
from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import format_time_range, resolve_timestamp
from cormel_import.tracing.calls import FAILED, HAS_ERROR, START_TIME
from cormel_import.tracing.failure_rules import EVENTS, FailureRule
from cormel_import.tracing.field_predicates import FieldPredicate, require_known_field
from cormel_import.tracing.predicates import Predicate
from cormel_import.tracing.summaries import (
    KEY_HASH,
    SummaryRequest,
    predicate_column,
    require_time_range,
)


@dataclass(frozen=True)
class TraceFilter:
    """Keeps the traces that pass every part that is set. It is false if no part is set."""

    status: StatusFilter | None = None
    since: datetime | time | None = None
    until: datetime | time | None = None
    # The rule by which a trace must be slow.
    slow: FailureRule | None = None
    # The summaries that say what is usual for that rule, if not those that are being filtered.
    slow_baseline: pl.DataFrame | None = None
    # Each predicate, under the words of the option that asked for it.
    predicates: Mapping[str, Predicate] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.status or self.since or self.until or self.slow or self.predicates)

    def summary_request(self, rule: FailureRule) -> SummaryRequest:
        """Return what `apply` needs of the summaries. `rule` says which traces have failed."""
        columns = {KEY_HASH}
        if self.status:
            columns |= {HAS_ERROR} if self.status == "error" else rule.columns
        if self.since or self.until:
            columns.add(START_TIME)
        if self.slow:
            columns |= self.slow.columns
        needs_status = self.status == "failed" or (
            self.status == "healthy" and rule.events_report_ok
        )
        # What is slow depends on all traces, also on those without a status.
        only_with_status = rule.kind == EVENTS and needs_status and not self.slow
        return SummaryRequest(list(self.predicates.values()), frozenset(columns), only_with_status)

    def apply(self, summaries: pl.DataFrame, rule: FailureRule, noun: str) -> pl.DataFrame:
        """Return the summaries that pass. If none does, name the option that left none."""
        is_kept = pl.repeat(True, len(summaries), eager=True)
        for option, passes in self._option_masks(summaries, rule, noun):
            still_kept = is_kept & passes.fill_null(False)
            if not still_kept.any():
                rest = (
                    "" if is_kept.all() else f" of the {is_kept.sum():,} that other options leave"
                )
                raise CormelError(
                    f"None of the {len(summaries):,} {noun}s was selected: "
                    f"{option} takes none{rest}."
                )
            is_kept = still_kept
        return summaries.filter(is_kept)

    def _option_masks(
        self, summaries: pl.DataFrame, rule: FailureRule, noun: str
    ) -> Iterator[tuple[str, pl.Series]]:
        """Yield the words of each option, and whether each trace passes it."""
        for position, (option, predicate) in enumerate(self.predicates.items()):
            answers = summaries[predicate_column(position)]
            if isinstance(predicate, FieldPredicate):
                require_known_field(predicate, answers, noun)
            yield option, answers
        if self.status == "error":
            yield "--status error", summaries[HAS_ERROR]
        elif self.status:
            failed = rule.label(summaries)[FAILED]
            yield f"--status {self.status}", failed == (self.status == "failed")
        for option, bound in (("--since", self.since), ("--until", self.until)):
            if bound:
                first, last = require_time_range(summaries, option)
                is_later = summaries[START_TIME] >= resolve_timestamp(bound, first, last)
                words = f"{option}, in an input that runs {format_time_range(first, last)},"
                yield words, is_later if option == "--since" else ~is_later
        if self.slow:
            baseline = summaries if self.slow_baseline is None else self.slow_baseline
            slow_traces = self.slow.label(baseline).filter(FAILED)[KEY_HASH]
            yield "--slower-than", summaries[KEY_HASH].is_in(slow_traces.implode())

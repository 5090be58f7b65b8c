"""Word a change: what requests suffer, and then what causes it.

The times and the shares of calls in these sentences are those of the sample.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.text.timestamps import format_duration
from cormel_import.report.changes.culprits import find_culprit
from cormel_import.report.changes.effects import Effect, failing_shares
from cormel_import.report.changes.grouping import Change
from cormel_import.report.changes.timeline import Timeline, median
from cormel_import.report.evidence import Steady, commonest_error, commonest_message
from cormel_import.report.features.log_statements import example_lines
from cormel_import.report.features.model import (
    Feature,
    format_operation,
    format_percent,
    format_share_or_none,
    format_times,
    quote_text,
)
from cormel_import.report.statistics.affected_groups import DOMINANT_SHARE, STATEMENT_ATTRIBUTES
from cormel_import.tracing.calls import (
    CALLER,
    HAS_ERROR,
    HOP_TIME,
    LOG_LINE,
    OPERATION,
    QUEUE_TIME,
    RETRIED,
    SERVICE,
    SEVERITY,
    SPAN_EVENT,
    TEMPLATE,
    TRACE_KEY,
    UNANSWERED,
    WAIT_TIME,
    CallTable,
    in_traces,
)
from cormel_import.tracing.matching import matching_calls, matching_messages
from cormel_import.tracing.predicates import Condition

# A response time is mentioned if it has grown by this factor.
_MIN_SLOWDOWN = 1.2
# A delay is the main one if it accounts for this share of the time that its requests lose.
_MIN_MAIN_DELAY_SHARE = 0.5
_ARTICLE = re.compile("^(the|a) ")
# Of these attributes, the last part of the name says what kind of place the value is.
_PLACE_ATTRIBUTE = re.compile(r"(?:^|\.)(pod|host|container|instance)\.(?:name|id)$")
# The verb of an SQL statement and its first table. Its values are not quoted.
_SQL_SUMMARY = re.compile(
    r"\s*(?:(UPDATE)|(SELECT|DELETE|INSERT)\b.*?\b(FROM|INTO))\s+([\w.\"`]+)", re.I | re.S
)


@dataclass(frozen=True)
class ChangeWording:
    """Writes the sentences of one change."""

    change: Change
    table: CallTable
    timeline: Timeline
    # The values that its traces mostly have.
    groups: Sequence[Feature]

    def clauses(self) -> list[str]:
        """Return the symptom and then the causes, each without its full stop."""
        change = self.change
        errors = change.errors
        count = change.repeated_call
        clauses: list[str | None] = []
        if errors is change.cause:
            clauses += [*self._error_clauses(errors), self._latency_clause(errors)]
        else:
            clauses += [self._latency_clause(change.cause), *self._cause_clauses(change.cause)]
            clauses += self._error_clauses(errors) if errors else self._failure_clauses()
        repeated_service = count and count.rise.feature.condition.call[SERVICE]
        if errors and count and repeated_service == errors.rise.feature.service:
            clauses.append(self._count_clause(count, is_retry=True))
        symptom, *causes = filter(None, clauses)
        # A service's name keeps its letter case at the start of a sentence.
        return [symptom, *(_ARTICLE.sub(lambda word: word[0].title(), cause) for cause in causes)]

    def _latency_clause(self, effect: Effect) -> str | None:
        """Say how long the requests take, unless that is much as before."""
        seconds = median(self.timeline.response_times[effect.hits])
        usual_seconds = median(self.timeline.response_times[effect.before])
        if not (self.change.has_latency and seconds >= _MIN_SLOWDOWN * usual_seconds > 0):
            return None
        is_queue = effect.rise.feature.condition.is_about_queue
        # A request seldom waits for a queue. If it is slower, that has another cause.
        if is_queue and seconds - usual_seconds < (effect.value - effect.usual_value) / 2:
            return None
        service, operation = self.timeline.kind_names[effect.request_kind]
        request = f"{operation} at {service}" if operation else f"a request to {service}"
        usual = format_duration(usual_seconds, 2)
        clause = f"{request} takes {format_duration(seconds, 2)}, up from {usual}"
        if effect.share < DOMINANT_SHARE:
            clause += f", in {format_percent(effect.share)} of requests"
        return clause

    def _cause_clauses(self, effect: Effect) -> Iterator[str]:
        feature = effect.rise.feature
        if feature.kind == "slow":
            yield self._delay_clause(effect)
            yield from self._other_delay_clauses(effect)
            if culprit := find_culprit(effect, self.table, self.timeline):
                yield (
                    f"In {format_percent(culprit.share)} of these waits, {feature.service} is busy "
                    f"with {culprit.operation}, which takes {format_duration(culprit.seconds, 2)} "
                    "and may hold what they wait for"
                )
        elif feature.kind == "call count":
            yield self._count_clause(effect)
        elif feature.kind == "call":
            call = feature.condition.call
            yield (
                f"{call[CALLER]} calls {call[SERVICE]} far more often, and spends "
                f"{format_duration(effect.value, 2)} on that"
            )
        else:
            yield self._message_clause(effect)

    def _delay_clause(self, effect: Effect) -> str:
        condition = effect.rise.feature.condition
        assert condition.timing
        calls = in_traces(matching_calls(self.table, condition), effect.hits)
        callee = self._callee(calls)
        time = format_duration(effect.value, 2)
        caller = _dominant(calls[CALLER])
        link = f"from {caller} to {callee}" if caller else f"to {callee}"
        measure = condition.timing.measure
        if measure == QUEUE_TIME:
            clause = f"the messages for {callee} wait {time} in the queue"
        elif measure == WAIT_TIME:
            clause = f"{callee} waits {time} before its first call"
        elif measure == HOP_TIME:
            clause = f"the hop {link} takes {time}"
        elif calls[UNANSWERED].all():
            clause = f"the call {link} takes {time}"
        else:
            clause = f"{callee} spends {time} in itself"
        return f"{clause}, up from {format_duration(effect.usual_value, 2)}"

    def _other_delay_clauses(self, effect: Effect) -> Iterator[str]:
        """Say so if a delay is a small part of what its requests lose, as on a busy machine."""
        durations = self.timeline.durations
        lost_seconds = median(durations[effect.hits]) - median(durations[effect.before])
        condition = effect.rise.feature.condition
        assert condition.timing
        # A request may make the call several times.
        calls = matching_calls(self.table, condition.call_site())
        totals = calls.group_by(TRACE_KEY).agg(seconds=pl.col(condition.timing.measure).sum())
        seconds = self.table.by_trace(totals[TRACE_KEY], totals["seconds"], np.nan)
        added_seconds = median(seconds[effect.hits]) - median(seconds[effect.before])
        if 0 < added_seconds < _MIN_MAIN_DELAY_SHARE * lost_seconds:
            share = format_percent(added_seconds / lost_seconds)
            yield f"That is only {share} of the added time, so other calls are slower too"

    def _count_clause(self, effect: Effect, is_retry: bool = False) -> str:
        """Say how often a call is made. Of queries, name the statement that is repeated most."""
        condition = effect.rise.feature.condition
        call = condition.call
        count = effect.value
        usual_count = effect.usual_value
        calls = matching_calls(self.table, condition.call_site())
        calls = calls.select(TRACE_KEY, statement=self._statements(calls))
        repeated = in_traces(calls, effect.hits)["statement"].drop_nulls().mode().sort()
        if len(repeated):
            action = f"runs {repeated[0]}"
            counts = calls.filter(pl.col("statement") == repeated[0]).group_by(TRACE_KEY).len()
            by_trace = self.table.by_trace(counts[TRACE_KEY], counts["len"], 0)
            count = median(by_trace[effect.hits])
            usual_count = median(by_trace[effect.before])
        elif call[CALLER] == call[SERVICE]:
            action = f"runs {call[OPERATION]}"
        else:
            action = f"calls {format_operation(call[SERVICE], call[OPERATION])}"
        subject = f"{call[CALLER]} retries: it" if is_retry else call[CALLER]
        usual = format_times(usual_count) if usual_count >= 1 else "none"
        clause = f"{subject} {action} {format_times(count)} a request, up from {usual}"
        if round(count) == round(effect.value):
            return clause
        # The waterfall and the tables count the operation, whatever its statement.
        return f"{clause} ({round(effect.value):,} with its other {call[OPERATION]} calls)"

    def _message_clause(self, effect: Effect) -> str:
        feature = effect.rise.feature
        condition = feature.condition
        rise = effect.rise
        share = format_percent(self.timeline.share(rise.hits, rise.during))
        usual_share = format_share_or_none(self.timeline.share(rise.hits_before, rise.before))
        place = feature.service or "a service"
        if condition.call:
            place = format_operation(condition.call[SERVICE], condition.call[OPERATION])
        frequency = (
            f"in {share} of {'its' if condition.call else 'all'} requests, up from {usual_share}"
        )
        if feature.kind not in (SPAN_EVENT, LOG_LINE):
            line = quote_text(example_lines(self.table)[condition.without_message[TEMPLATE]])
            return f"the usual log line {line} is missing from {place} {frequency}"
        severities = matching_messages(self.table, condition.with_message)[SEVERITY]
        action = " ".join(filter(None, ("logs a new", _dominant(severities), "line")))
        if feature.kind == SPAN_EVENT:
            name = condition.with_message[TEMPLATE]
            calls = in_traces(matching_calls(self.table, condition), rise.hits)
            verb = "raises" if 2 * calls[HAS_ERROR].sum() > len(calls) else "catches"
            action = f"{verb} an exception" if name == "exception" else f"records the event {name}"
        quotation = commonest_message(self.table, feature, rise.hits)
        return f"{place} {action} {frequency}" + (f": {quotation.describe()}" if quotation else "")

    def _error_clauses(self, effect: Effect) -> Iterator[str]:
        """Say which calls fail with what message, and what becomes of their requests."""
        rise = effect.rise
        calls = in_traces(matching_calls(self.table, rise.feature.condition), rise.hits)
        service = rise.feature.condition.call[SERVICE]
        site = {SERVICE: service}
        if operation := _dominant(calls[OPERATION]):
            site[OPERATION] = operation
        subject = self._callee(calls)
        if place := self._place(service):
            attribute, value, noun = place
            site[attribute] = value
            subject += f" on {noun} {value}"
        caller = _dominant(calls[CALLER])
        if caller and caller != service:
            site[CALLER] = caller
            subject = f"from {caller} to {subject}"
        else:
            subject = f"to {subject}"
        failing = replace(rise.feature.condition, call={**rise.feature.condition.call, **site})
        share, usual_share = failing_shares(
            rise, failing, Condition(call=site), self.table, self.timeline
        )
        # The shares of a feature that is about one error's text say nothing of the other errors.
        is_one_error = self.table.error_column in rise.feature.condition.call
        outcome = "fail with this error" if is_one_error else "fail"
        usual = format_share_or_none(usual_share)
        clause = f"{format_percent(share)} of calls {subject} {outcome}, up from {usual}"
        steady = Steady(rise.hits_before, len(rise.during) / len(rise.before))
        quotation = commonest_error(self.table, rise.feature.condition, rise.hits, steady)
        yield f"{clause}: {quotation.describe()}" if quotation else clause
        if calls[UNANSWERED].all():
            yield f"{service} wrote no span for them"
        if RETRIED in calls:
            errors = in_traces(self.table.calls, rise.hits)
            lasting = errors.filter(~pl.col(RETRIED))[TRACE_KEY].n_unique()
            recovered = 1 - lasting / len(rise.hits)
            if recovered >= 1 - DOMINANT_SHARE:
                yield f"In {format_percent(recovered)} of these requests a retry succeeds"

    def _failure_clauses(self) -> Iterator[str]:
        """Say so if a delay's requests mostly fail, though too few do for a rise of its own."""
        rise = self.change.cause.rise
        has_error = self.timeline.has_error
        failing = rise.hits[has_error[rise.hits]]
        share = self.timeline.share(failing, rise.hits)
        usual_share = has_error[self.change.cause.before].mean()
        if self.change.has_latency and share >= max(0.5, 2 * usual_share):
            quotation = commonest_error(self.table, Condition(is_deepest_error=True), failing)
            clause = f"Of these requests, {format_percent(share)} have an error"
            yield f"{clause}: {quotation.describe()}" if quotation else clause

    def _place(self, service: str) -> tuple[str, str, str] | None:
        """Return the attribute, the value and the noun of the one pod or host with the fault."""
        hits = self.change.cause.rise.hits
        for group in self.groups:
            share = np.isin(hits, group.trace_keys).mean()
            for attribute, value in group.condition.call.items():
                match = _PLACE_ATTRIBUTE.search(name_of(attribute))
                if match and group.service == service and share >= self.change.dominant_share:
                    return attribute, value, match[1]
        return None

    def _callee(self, calls: pl.DataFrame) -> str:
        """Name the service of some calls, with the statement or operation that nearly all have."""
        operation = _dominant(self._statements(calls)) or _dominant(calls[OPERATION])
        return format_operation(calls[SERVICE][0], operation)

    def _statements(self, calls: pl.DataFrame) -> pl.Series:
        """Return the verb and the table of the SQL statement that each call runs, or null."""
        columns = [name for name in self.table.attributes if name_of(name) in STATEMENT_ATTRIBUTES]
        calls = self.table.with_attributes(calls, columns)
        no_text = pl.repeat(None, pl.len(), dtype=pl.String)
        texts = calls.select(pl.coalesce(no_text, *columns).cast(pl.String)).to_series()
        summaries = {text: _summarise_sql(text) for text in texts.drop_nulls().unique()}
        return texts.replace_strict(summaries, default=None, return_dtype=pl.String)


def _summarise_sql(statement: str) -> str | None:
    match = _SQL_SUMMARY.match(statement)
    if not match:
        return None
    update, verb, preposition, table = match.groups()
    if update:
        return f"UPDATE {table}"
    ellipsis = " ..." if verb.upper() == "SELECT" else ""
    return f"{verb.upper()}{ellipsis} {preposition.upper()} {table}"


def _dominant(values: pl.Series) -> str | None:
    """Return the value that nearly all rows have, if there is one."""
    counts = values.value_counts(sort=True)
    return counts.item(0, 0) if counts.item(0, 1) >= DOMINANT_SHARE * len(values) else None

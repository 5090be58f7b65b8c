"""Quote what the traces of a finding say themselves: error messages, exceptions and log lines.

All counts here are those of the sample.
"""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report.features.log_statements import comparable_messages, without_values
from cormel_import.report.features.model import MIN_TRACES, Feature, TraceKeys, quote_text
from cormel_import.tracing.calls import (
    CALLER,
    ERROR_TEXT,
    EXCEPTION_TYPE,
    LOG_LINE,
    MESSAGE_SOURCE,
    MESSAGE_TEXT,
    PARENT,
    SERVICE,
    SEVERITY,
    TEMPLATE,
    TRACE_KEY,
    UNANSWERED,
    WRITER,
    CallTable,
    in_traces,
)
from cormel_import.tracing.matching import matching_calls, matching_messages, matching_traces
from cormel_import.tracing.predicates import Condition

MAX_EVIDENCE = 3
# A message is evidence if this share of the finding's traces have it, and if that is this many
# times its share among the healthy traces that make the same call.
MIN_EVIDENCE_SHARE = 0.25
MIN_EVIDENCE_FACTOR = 4
# An error with such a text has only a code, so a log line or an exception may say more.
_BARE_ERROR = r"(?i)^(error|((HTTP|\w+ status|error) )?\d+|(\d+:? )?internal (server )?error)$"
# These say only that something has failed.
_EMPTY_ERRORS = ("error", "KO")
# Messages are quoted by rank: exceptions and errors, then warnings, and then all others.
_ERROR_RANK = 0
_SEVERITY_RANKS = {"FATAL": _ERROR_RANK, "ERROR": _ERROR_RANK, "WARN": 1}
_LOWEST_RANK = 2
# A message as it is quoted: an exception's type and text, or else its text, or an event's name.
_FULL_TEXT = (
    pl.concat_str(
        pl.when(pl.col(MESSAGE_SOURCE) != LOG_LINE).then(EXCEPTION_TYPE),
        MESSAGE_TEXT,
        separator=": ",
        ignore_nulls=True,
    )
    .replace("", None)
    .fill_null(pl.when(pl.col(MESSAGE_SOURCE) != LOG_LINE).then(TEMPLATE))
)
_RANK = (
    pl.when(pl.col(EXCEPTION_TYPE).is_not_null())
    .then(_ERROR_RANK)
    .otherwise(pl.col(SEVERITY).replace_strict(_SEVERITY_RANKS, default=_LOWEST_RANK))
)


class Steady(NamedTuple):
    """Holds some earlier traces, and how many times as many traces are compared with them."""

    trace_keys: TraceKeys
    scale: float


class Quotation(NamedTuple):
    """Holds the most common of some texts, and how many of all are like it."""

    text: str
    alike: int
    total: int

    def describe(self) -> str:
        """Return the text in quotes, with its count."""
        return f"{quote_text(self.text)} ({self.alike:,} of {self.total:,})"


def commonest_error(
    table: CallTable, condition: Condition, trace_keys: TraceKeys, steady: Steady | None = None
) -> Quotation | None:
    """Return the most common message of the calls in these traces that meet an error's condition.

    With `steady`, return the message that has become more common by most.
    """
    calls = matching_calls(table, condition)
    texts = _error_messages(table, in_traces(calls, trace_keys))
    usual = None
    if steady:
        earlier_texts = _error_messages(table, in_traces(calls, steady.trace_keys))
        usual = _count_by_form(earlier_texts).with_columns(pl.col("alike") * steady.scale)
    quotation = _most_common(texts, usual)
    return quotation if quotation and quotation.text not in _EMPTY_ERRORS else None


def _error_messages(table: CallTable, failing: pl.DataFrame) -> pl.Series:
    """Return each call's own words, or else its exception or log line, or those of its caller."""
    trace_keys = failing[TRACE_KEY].unique().to_numpy()
    texts = in_traces(table.calls, trace_keys).select(TRACE_KEY, ID, ERROR_TEXT)
    messages = in_traces(table.messages, trace_keys).filter(_RANK == _ERROR_RANK)
    first_messages = messages.select(TRACE_KEY, ID, message=_FULL_TEXT).unique(
        [TRACE_KEY, ID], keep="first", maintain_order=True
    )
    texts = texts.join(first_messages, on=(TRACE_KEY, ID), how="left")
    is_bare = pl.col(ERROR_TEXT).str.contains(_BARE_ERROR)
    detailed = pl.coalesce(pl.when(~is_bare).then(ERROR_TEXT), "message")
    texts = texts.select(TRACE_KEY, ID, detailed=detailed, bare=ERROR_TEXT)
    failing = failing.select(TRACE_KEY, ID, PARENT).join(texts, on=(TRACE_KEY, ID))
    failing = failing.join(
        texts.rename({ID: PARENT}), on=(TRACE_KEY, PARENT), how="left", suffix=" of caller"
    )
    chosen = failing.select(pl.coalesce("detailed", "detailed of caller", "bare", "bare of caller"))
    return chosen.to_series()


def commonest_message(
    table: CallTable, feature: Feature, trace_keys: TraceKeys
) -> Quotation | None:
    """Return the most common text of a message feature's span events or log lines."""
    messages = in_traces(matching_messages(table, feature.condition.with_message), trace_keys)
    if feature.condition.call:
        messages = messages.join(matching_calls(table, feature.condition), on=ID, how="semi")
    return _most_common(messages.select(_FULL_TEXT).to_series())


def evidence_sentences(
    table: CallTable, feature: Feature, trace_keys: TraceKeys, healthy_keys: TraceKeys, said: str
) -> Iterator[str]:
    """Yield the messages that a finding's traces have and healthy ones lack, the gravest first.

    Those that the text `said` quotes are left out.
    """
    if table.messages.is_empty():
        return
    reaching = table.roots.filter(matching_traces(table, feature.condition.call_site()))
    healthy = in_traces(reaching, healthy_keys)
    if len(healthy) >= MIN_TRACES:
        healthy_keys = healthy[TRACE_KEY].to_numpy()
    # The caller records an unanswered call.
    recorder = pl.when(UNANSWERED).then(CALLER).otherwise(SERVICE).alias(SERVICE)
    recorders = table.calls.select(ID, recorder)
    messages = comparable_messages(table).join(recorders, on=ID, how="left")
    messages = messages.with_columns(pl.coalesce(SERVICE, WRITER))
    message_key = (SERVICE, MESSAGE_SOURCE, TEMPLATE, EXCEPTION_TYPE)
    trace_count = pl.col(TRACE_KEY).n_unique()
    usual = in_traces(messages, healthy_keys).group_by(message_key).agg(usual=trace_count)
    messages = in_traces(messages, trace_keys)
    counts = messages.group_by(message_key).agg(
        pl.col(SEVERITY).min(), traces=trace_count, rank=_RANK.min(), texts=_FULL_TEXT
    )
    counts = counts.join(usual, on=message_key, how="left", nulls_equal=True)
    share = pl.col("traces") / max(len(trace_keys), 1)
    usual_share = pl.col("usual").fill_null(0) / max(len(healthy_keys), 1)
    has_healthy_calls = bool(feature.condition.call) and len(healthy) >= MIN_TRACES
    # Healthy traces that never get this far lack every routine line too.
    is_comparable = pl.lit(has_healthy_calls) | (pl.col("rank") < _LOWEST_RANK)
    counts = counts.filter(
        share >= MIN_EVIDENCE_SHARE, share >= MIN_EVIDENCE_FACTOR * usual_share, is_comparable
    )
    is_elsewhere = pl.col(SERVICE).ne_missing(feature.service)
    counts = counts.sort("rank", is_elsewhere, -share, *message_key)
    for row in counts[:MAX_EVIDENCE].iter_rows(named=True):
        quotation = _most_common(pl.Series(row["texts"], dtype=pl.String))
        if quotation and quote_text(quotation.text) not in said:
            verb = "logs" if row[MESSAGE_SOURCE] == LOG_LINE else "records"
            words = (row[SERVICE] or "A service", verb, row[SEVERITY], quote_text(quotation.text))
            traces = f"{row['traces']:,} of {len(trace_keys):,} such {table.noun}s"
            yield f"{' '.join(filter(None, words))} in {traces}."


def _most_common(texts: pl.Series, usual: pl.DataFrame | None = None) -> Quotation | None:
    """Return a text of the form that is most common, after taking off any `usual` counts."""
    counts = _count_by_form(texts).with_columns(excess="alike")
    if usual is not None:
        counts = counts.join(usual.select("form", usual="alike"), on="form", how="left")
        counts = counts.with_columns(pl.col("excess") - pl.col("usual").fill_null(0))
    if counts.is_empty():
        return None
    best, alike = (
        counts.sort(-pl.col("excess").cast(pl.Float64), "text").select("text", "alike").row(0)
    )
    return Quotation(best, alike, len(texts))


def _count_by_form(texts: pl.Series) -> pl.DataFrame:
    """Count as `alike` the texts of each `form`, which differ only in numbers and ids.

    Each row has the form's most common `text`.
    """
    text = pl.col("text")
    form = pl.when(text.str.contains(_BARE_ERROR)).then(text).otherwise(without_values(text))
    counts = texts.drop_nulls().to_frame("text").group_by("text").len()
    counts = counts.sort("len", "text", descending=[True, False])
    return counts.group_by(form=form).agg(text.first(), alike=pl.col("len").sum())

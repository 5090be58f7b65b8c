"""Derive the columns of the call table from a span, as Cypher expressions.

The modules of `calls` state the same rules for polars. Each function takes
the variable of the span. `peer_fields` are those of PEER_NAME_ATTRIBUTES that the graph has.
"""

from collections.abc import Iterable, Sequence

from cormel_import.formats.text.hosts import LOOPBACK_HOSTS
from cormel_import.neo4j.bolt.cypher_text import exists_subquery, literal, quote_if_needed
from cormel_import.sources.spans.calls import error_texts
from cormel_import.sources.spans.calls.peers import (
    FULL_METHOD_PATTERN,
    PEER_ATTRIBUTES,
    PORT_BY_HOST_ATTRIBUTE,
    RPC_METHOD,
    URL_ATTRIBUTES,
    URL_PATTERN,
)
from cormel_import.sources.spans.calls.table import PARTS_BEFORE_PATH, WAITING_KINDS
from cormel_import.tracing.calls import HOP_TIME, QUEUE_TIME, WAIT_TIME


def peer_names(span: str, peer_fields: Sequence[str]) -> list[str]:
    """Return the name of the span's peer as each attribute gives it, the most reliable first."""
    fields = (field for field in PEER_ATTRIBUTES if field in peer_fields)
    return [_name_in_attribute(span, field, peer_fields) for field in fields]


def milliseconds(span: str, measure: str) -> str:
    """Return one of the span's times, such as its SELF_TIME."""
    if measure == HOP_TIME:
        return f"[(p:Span)-[:HAS_SPAN]->({span}) WHERE {only_waits('p')} | p.selfMs][0]"
    if measure == WAIT_TIME:
        first_child = f"COLLECT {{ MATCH ({span})-[:HAS_SPAN]->(c) RETURN min(c.start) }}[0]"
        wait = _milliseconds_between(f"{span}.start", first_child)
        has_waited = f"NOT ({only_waits(span)})\nAND {wait} <= {span}.durationMs"
        return f"CASE WHEN {has_waited}\n  THEN {wait} END"
    if measure == QUEUE_TIME:
        lag = f"{_milliseconds_between('p.start', f'{span}.start')} - p.durationMs"
        after_link = f"COLLECT {{ MATCH ({span})-[:LINKS_TO]->(p) RETURN max({lag}) }}[0]"
        is_message = f"p.kind = 'producer' OR {span}.kind = 'consumer'"
        after_parent = f"[(p:Span)-[:HAS_SPAN]->({span}) WHERE {is_message} | {lag}][0]"
        return (
            f"coalesce(CASE WHEN {span}.kind = 'consumer' THEN {after_link} END,\n{after_parent})"
        )
    return f"CASE WHEN {only_waits(span)} THEN 0 ELSE {span}.selfMs END"


def has_error(span: str) -> str:
    """Return the test that a span has failed, or that a parent which only waits for it has."""
    failed_parent = exists_subquery(
        f"(p:Span)-[:HAS_SPAN]->({span})", ["p.failed", only_waits("p")]
    )
    return f"({span}.failed OR {failed_parent})"


def only_waits(span: str) -> str:
    """Return the test that a span's only child is a span of another service."""
    return (
        f"coalesce({span}.kind, '') IN {list(WAITING_KINDS)}\n"
        f"AND [({span})-[:HAS_SPAN]->(b) | b.service <> {span}.service] = [true]"
    )


def is_retried(span: str, peer_fields: Sequence[str]) -> str:
    """Return the test that the span is, or lies below, a failed attempt that was repeated."""

    def target(attempt: str) -> str:
        without_query = f"split({first_value(attempt, URL_ATTRIBUTES)}, '?')[0]"
        path = f"split({without_query}, '/')[{PARTS_BEFORE_PATH}..]"
        return f"coalesce({', '.join([path, *peer_names(attempt, peer_fields)])}, '')"

    attempts = (
        "(again)<-[:HAS_SPAN]-(p:Span)-[:HAS_SPAN]->(attempt) "
        f"MATCH (attempt)-[:HAS_SPAN]->*({span})"
    )
    tests = [
        "attempt.failed AND NOT p.failed AND NOT again.failed",
        "again.service = attempt.service AND again.name = attempt.name",
        f"{target('again')} = {target('attempt')}",
        f"{_milliseconds_between('attempt.start', 'again.start')} >= attempt.durationMs",
    ]
    return exists_subquery(attempts, tests)


def has_error_start(span: str, start: str) -> str:
    """Return the test that the ERROR_START of a span that `has_error` is this text."""
    words = f"{start} " if start else ""
    next_word = f"split(substring(e, {len(words)}), ' ')[0]"
    goes_on_with_digit = (
        f"e STARTS WITH {literal(words)} AND {next_word} =~ '(?s).*[0-9].*'\n"
        f"  AND NOT e =~ {literal(error_texts.ENDS_IN_CODE)}"
    )
    parent = f"[(p:Span)-[:HAS_SPAN]->({span}) | p][0]"
    texts = f"[f IN [CASE WHEN {span}.failed THEN {span} ELSE {parent} END] |\n{_error_text('f')}]"
    return f"any(e IN {texts}\n  WHERE e = {literal(start)} OR {goes_on_with_digit})"


def _error_text(span: str) -> str:
    """Return the text of a failed span's error."""
    codes = (
        f"{literal(words + ' ')} + {first_value(span, [attribute])}"
        for attribute, words in error_texts.CODE_ATTRIBUTES.items()
    )
    error_type = first_value(span, error_texts.TYPE_ATTRIBUTES)
    code = first_value(span, error_texts.CODE_ATTRIBUTES)
    parts = ",\n  ".join(
        [
            f"[type IN [{error_type}] WHERE type <> coalesce({code}, '')][0]",
            first_value(span, error_texts.MESSAGE_ATTRIBUTES),
            f"coalesce({', '.join(codes)})",
        ]
    )
    description = (
        f"reduce(text = null, part IN [{parts}] |\n  coalesce(text + ', ' + part, text, part))"
    )
    status_message = first_value(span, [error_texts.STATUS_MESSAGE])
    return f"coalesce({status_message},\n{description}, {literal(error_texts.UNDESCRIBED_ERROR)})"


def first_value(node: str, attributes: Iterable[str]) -> str:
    """Return, as text, the first of these attributes in which the node has a value."""
    values = ", ".join(_attribute(node, attribute) for attribute in attributes)
    is_telling = f"NOT v IN {literal(error_texts.EMPTY_VALUES)}"
    return f"[v IN [{values}] WHERE {is_telling} | toStringOrNull(v)][0]"


def _name_in_attribute(span: str, field: str, peer_fields: Sequence[str]) -> str:
    value = _attribute(span, field)
    if field == RPC_METHOD:
        is_full = f"{value} =~ {literal(FULL_METHOD_PATTERN)}"
        return f"CASE WHEN {is_full} THEN split({value}, '/')[-2] END"
    if field in URL_ATTRIBUTES:
        return _name_in_url(value)
    port_field = PORT_BY_HOST_ATTRIBUTE.get(field, "")
    if port_field not in peer_fields:
        return f"CASE WHEN {value} <> '' THEN {value} END"
    with_port = f"{value} + coalesce(':' + {_attribute(span, port_field)}, '')"
    is_loopback = f"{value} IN {literal(LOOPBACK_HOSTS)}"
    return f"CASE WHEN {is_loopback} THEN {with_port} WHEN {value} <> '' THEN {value} END"


def _name_in_url(url: str) -> str:
    """Return a URL's host, with its port if it is one of the LOOPBACK_HOSTS."""
    address = f"toLower(split(split({url}, ['/', '?', '#'])[2], '@')[-1])"
    host = "CASE WHEN a STARTS WITH '[' THEN split(a, ']')[0] + ']' ELSE split(a, ':')[0] END"
    name = f"[h IN [{host}] |\n  CASE WHEN h IN {literal(LOOPBACK_HOSTS)} THEN a ELSE h END][0]"
    is_url = f"{url} =~ {literal(f'(?s){URL_PATTERN}.*')}"
    return f"CASE WHEN {is_url}\n  THEN [a IN [{address}] |\n  {name}][0] END"


def _milliseconds_between(first: str, second: str) -> str:
    return f"duration.inSeconds({first}, {second}).nanoseconds / 1e6"


def _attribute(node: str, name: str) -> str:
    return f"{node}.{quote_if_needed(name)}"

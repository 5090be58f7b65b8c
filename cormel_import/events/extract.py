"""Elasticsearch extracts: whole answers of any version, lists of hits, or JSON Lines of hits."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.events.table import NO_TRANSACTION, event_table
from cormel_import.jsontext import read_json_values

_PREFIX = re.compile(r"[^:]*:(?P<DcxId>.+):(?P<TrxNb>(?P<TreeId>[0-9]{1,9})(-[^:]*)?)", re.DOTALL)
_BARE_SESSION = re.compile(r"[^:\s]+")


class NotAnExtractError(BadFileError):
    """The file is valid JSON of some other kind."""


@dataclass(frozen=True)
class Extract:
    """`shortfalls` says, with numbers, each way in which the extract is incomplete."""

    events: pl.DataFrame
    shortfalls: list[str]


def read_extract(path: Path) -> Extract:
    events: list[dict[str, Any]] = []
    answers: list[tuple[dict[str, Any], int]] = []
    for line, value in read_json_values(path):
        for answer in _unwrap(value):
            hits = _hits(path, line, answer, known=bool(answers))
            answers.append((answer if isinstance(answer, dict) else {}, len(hits)))
            for hit in hits:
                try:
                    events.append(_event(hit))
                except ValueError as error:
                    place = f"hit {len(events) + 1:,} (in the value from line {line:,})"
                    raise BadFileError(path, f"is malformed: in {place}, {error}") from None
    # The pages of a scroll each give the total of the whole.
    scrolled = sum(held for answer, held in answers if "_scroll_id" in answer)
    shortfalls = [
        shortfall
        for answer, held in answers
        for shortfall in _shortfalls(answer, scrolled if "_scroll_id" in answer else held)
    ]
    return Extract(event_table(path, events), list(dict.fromkeys(shortfalls)))


def _unwrap(value: Any) -> list[Any]:
    """The answers in a value: Kibana wraps one, and a multi-search or a list holds several."""
    if isinstance(value, dict):
        value = value.get("rawResponse", value.get("responses", value))
    several = isinstance(value, list) and value and all(_get(v, "hits") for v in value)
    return value if several else [value]


def _is_hit(value: Any) -> bool:
    return isinstance(value, dict) and any(_get(value, n) is not None for n in ("_source", "_id"))


def _hits(path: Path, line: int, value: Any, known: bool) -> list[Any]:
    if _is_hit(value):
        return [value]
    if isinstance(value, list) and (not value or any(map(_is_hit, value))):
        return value
    hits = _get(value, "hits")
    if isinstance(hits, dict):
        hits = _get(hits, "hits") or []
    if isinstance(hits, list):
        return hits
    if (error := _get(value, "error")) and _get(value, "status"):
        reason = _get(error, "reason") or error
        raise BadFileError(path, f"holds an error from Elasticsearch and no events: {reason}")
    kind = BadFileError if known or hits is not None else NotAnExtractError
    raise kind(
        path,
        f"is not an Elasticsearch extract: the value at line {line:,} is neither an answer with "
        "`hits` nor a hit with `_source`",
    )


def _shortfalls(answer: dict[str, Any], held: int) -> list[str]:
    found = []
    total = _get(_get(answer, "hits"), "total")
    is_floor = _get(total, "relation") == "gte"
    total = _count(_get(total, "value") if isinstance(total, dict) else total)
    if total > held or is_floor:
        found.append(f"it holds {held:,} of {'more than ' * is_floor}{total:,} hits")
    if _get(answer, "timed_out") in (True, "true"):
        found.append(f"the query timed out with {held:,} hits")
    if _get(answer, "terminated_early") in (True, "true"):
        found.append(f"the query was ended early with {held:,} hits")
    shards = _get(answer, "_shards")
    if failed := _count(_get(shards, "failed")):
        found.append(f"{failed:,} of {_count(_get(shards, 'total')):,} shards failed")
    return found


def _event(hit: Any) -> dict[str, Any]:
    if not isinstance(hit, dict):
        raise ValueError("there is no object")
    source = _get(hit, "_source")
    if not isinstance(source, dict | None):
        raise ValueError("_source is not an object")
    kind, document = _text(hit, "_type"), _get(source, "doc")
    if isinstance(document, dict) and not (_text(source, "Prefix") or _text(source, "DcxID")):
        # Since Elasticsearch 7, this nesting is all that marks a Couchbase event.
        source, kind = document, "couchbaseDocument" if kind in (None, "_doc") else kind
    prefix, messages = _text(source, "Prefix"), _get(source, "TransactionErrors")
    status = (_text(source, "TransactionStatus") or "").strip()
    return {
        **_key((prefix or "").strip(), (_text(source, "DcxID") or "").strip()),
        "Status": status.upper() if status.upper() in ("OK", "KO") else status,
        "Type": kind,
        "Prefix": prefix,
        "Code": _text(source, "TransactionCode"),
        "SubCode": _text(source, "TransactionSubCode"),
        "Errors": _messages(messages, "Error"),
        "Warnings": _messages(messages, "Warning"),
        "Index": _text(hit, "_index"),
        "Id": _text(hit, "_id"),
    }


def _key(prefix: str, session: str) -> dict[str, Any]:
    if named := _PREFIX.fullmatch(prefix):
        return named.groupdict() | {"TreeId": int(named["TreeId"])}
    if not session and _BARE_SESSION.fullmatch(prefix):
        session = prefix
    return {"DcxId": session, "TrxNb": NO_TRANSACTION, "TreeId": 0}


def _messages(holders: Any, name: str) -> list[str]:
    texts = []
    for holder in _listed(holders):
        if not isinstance(holder, dict):
            raise ValueError("TransactionErrors is not an object")
        for item in _listed(_get(holder, f"{name}s")):
            if isinstance(item, dict) and item and name.lower() not in map(str.lower, item):
                raise ValueError(f"an item of {name}s has no {name}")
            values = _listed(_get(item, name) if isinstance(item, dict) else item)
            texts += [_text({name: value}, name) for value in values]
    return [text for text in texts if text]


def _listed(value: Any) -> list[Any]:
    """Elasticsearch makes no difference between a value and a list of that one value."""
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def _get(holder: Any, name: str) -> Any:
    """A field, whatever its letter case; None if there is none."""
    if not isinstance(holder, dict):
        return None
    if name in holder:
        return holder[name]
    folded = name.lower()
    return next((value for key, value in holder.items() if key.lower() == folded), None)


def _text(holder: Any, name: str) -> str | None:
    values = _listed(_get(holder, name))
    if len(values) > 1 or any(isinstance(value, dict | list | bool) for value in values):
        raise ValueError(f"{name} is not a single text")
    if not values or values[0] is None:
        return None
    # Text copied from a web page can have all its spaces turned into no-break ones.
    return text if " " in (text := str(values[0])) else text.replace("\xa0", " ")


def _count(value: Any) -> int:
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() else 0

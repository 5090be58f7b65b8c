"""One event, from an Elasticsearch hit or from the document alone."""

import re
from typing import Any

from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.events.table import NO_TRANSACTION

_PREFIX = re.compile(r"[^:]*:(?P<DcxId>.+):(?P<TrxNb>(?P<TreeId>[0-9]{1,9})(-[^:]*)?)", re.DOTALL)
_BARE_SESSION = re.compile(r"[^:\s]+")


def is_hit(value: Any) -> bool:
    return any(member(value, name) is not None for name in ("_source", "_id"))


def is_document(value: Any) -> bool:
    """Whether this is an event's `_source`, or its `fields`, on their own."""
    names = ("Prefix", "DcxID", "TransactionStatus")
    return any(_values(value, f"{place}{name}") for place in ("", "doc.") for name in names)


def event_of(hit: Any) -> dict[str, Any]:
    """Raises ValueError with the cause."""
    if not isinstance(hit, dict):
        raise ValueError("there is no object")
    documents = _documents(hit)

    def text(name: str) -> str | None:
        for document in documents:
            if found := _text(document, name) or _text(document, f"{name}.keyword"):
                return found
        return None

    def messages(name: str) -> list[str]:
        found = (_messages(d, f"{place}TransactionErrors", name) for d in documents)
        return next(filter(None, found), [])

    kind, place = _text(hit, "_type"), ""
    if not (text("Prefix") or text("DcxID")) and any(map(_has_doc, documents)):
        # Since Elasticsearch 7, this nesting is all that marks a Couchbase event.
        kind, place = "couchbaseDocument" if kind in (None, "_doc") else kind, "doc."
    prefix = text(f"{place}Prefix")
    return {
        **_key((prefix or "").strip(), (text(f"{place}DcxID") or "").strip()),
        "Status": spelt_status(text(f"{place}TransactionStatus")),
        "Type": kind,
        "Prefix": prefix,
        "Code": text(f"{place}TransactionCode"),
        "SubCode": text(f"{place}TransactionSubCode"),
        "Errors": messages("Error"),
        "Warnings": messages("Warning"),
        "Index": _text(hit, "_index"),
        "Id": _text(hit, "_id"),
    }


def spelt_status(text: str | None) -> str:
    """Any other spelling of OK would count as a failure."""
    status = (text or "").strip()
    return {"ok": "OK", "ko": "KO"}.get(simplify_name(status), status)


def member(holder: Any, name: str) -> Any:
    """A field, whatever its letter case; None if there is none."""
    if not isinstance(holder, dict):
        return None
    if name in holder:
        return holder[name]
    folded = name.lower()
    return next((value for key, value in holder.items() if key.lower() == folded), None)


def _documents(hit: dict[str, Any]) -> list[dict[str, Any]]:
    """Where the hit's fields are, by names in lower case."""
    source, fields = member(hit, "_source"), member(hit, "fields")
    if not isinstance(source, dict | None):
        raise ValueError("_source is not an object")
    found = [place for place in (source, fields) if isinstance(place, dict)]
    if source is None and (is_document(hit) or not is_hit(hit)):
        found.append(hit)
    if not found:
        raise ValueError("there is neither _source nor fields: ask Elasticsearch for one of them")
    # An event has hundreds of fields, and each look-up would go through them all.
    ours = ("prefix", "dcxid", "transaction", "doc")
    return [{n: v for k, v in d.items() if (n := k.lower()).startswith(ours)} for d in found]


def _has_doc(document: dict[str, Any]) -> bool:
    return isinstance(document.get("doc"), dict) or any(n.startswith("doc.") for n in document)


def _key(prefix: str, session: str) -> dict[str, Any]:
    if named := _PREFIX.fullmatch(prefix):
        return named.groupdict() | {"TreeId": int(named["TreeId"])}
    if not session and _BARE_SESSION.fullmatch(prefix):
        session = prefix
    return {"DcxId": session, "TrxNb": NO_TRANSACTION, "TreeId": 0}


def _messages(document: Any, place: str, name: str) -> list[str]:
    if not any("transactionerrors" in key or key == "doc" for key in document):
        return []
    if not all(isinstance(holder, dict) for holder in _values(document, place)):
        raise ValueError("TransactionErrors is not an object")
    items = _values(document, f"{place}.{name}s")
    for item in items:
        names = {key.lower().partition(".")[0] for key in item} if isinstance(item, dict) else ()
        if names and name.lower() not in names:
            raise ValueError(f"an item of {name}s has no {name}")
    path = f"{place}.{name}s.{name}"
    texts = [item for item in items if not isinstance(item, dict)]
    texts += _values(document, path) or _values(document, f"{path}.keyword")
    return [text for value in texts if (text := _as_text(value, name))]


def _values(holder: Any, path: str) -> list[Any]:
    """All that a path leads to, in any letter case.

    Elasticsearch makes no difference between nested objects and dotted names, nor between a value
    and a list of that one value.
    """
    found, wanted = [], path.lower()
    for key, value in holder.items() if isinstance(holder, dict) else ():
        name = key.lower()
        if not wanted.startswith(name):
            continue
        if name == wanted:
            found += _listed(value)
        elif wanted[len(name)] == ".":
            for inner in _listed(value):
                found += _values(inner, wanted[len(name) + 1 :])
    return found


def _listed(value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    return [value for value in values if value not in (None, "")]


def _text(holder: Any, path: str) -> str | None:
    values = _values(holder, path)
    if len(values) > 1 and any(value != values[0] for value in values):
        raise ValueError(f"{path} is not a single text")
    return _as_text(values[0], path) if values else None


def _as_text(value: Any, name: str) -> str:
    if isinstance(value, dict | list | bool):
        raise ValueError(f"{name} is not a single text")
    # Text copied from a web page can have all its spaces turned into no-break ones.
    return text if " " in (text := str(value)) else text.replace("\xa0", " ")

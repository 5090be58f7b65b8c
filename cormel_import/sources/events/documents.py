"""Parse one event from an Elasticsearch hit, or from a document on its own.

A *document* is the JSON object that the application logged. A *hit* wraps a document as `_source`
or `fields`, beside metadata such as `_id`. A document's `Prefix`, `code:DcxId:TrxNb`, names its
transaction, and the first number of the TrxNb is the TreeId. Field names match in any letter case.
"""

import re
from typing import Any

from cormel_import.formats.search_responses import get_field
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.events.event_table import NO_TRANSACTION

_PREFIX = re.compile(r"[^:]*:(?P<DcxId>.+):(?P<TrxNb>(?P<TreeId>[0-9]{1,9})(-[^:]*)?)", re.DOTALL)
# Some events have only a DcxId in place of the Prefix.
_BARE_DCX_ID = re.compile(r"[^:\s]+")
# The lower-case name of each field that is read starts with one of these.
_RELEVANT_NAME_STARTS = ("prefix", "dcxid", "transaction", "doc")
# A Couchbase event has all its fields in an object named `doc`.
_COUCHBASE_PATH = "doc."


def is_hit(value: Any) -> bool:
    """Return True if a JSON value is an Elasticsearch hit."""
    return any(get_field(value, name) is not None for name in ("_source", "_id"))


def is_document(value: Any) -> bool:
    """Return True if a JSON value is an event's `_source` or `fields`, without a hit around it."""
    names = ("Prefix", "DcxID", "TransactionStatus")
    paths = (f"{parent}{name}" for parent in ("", _COUCHBASE_PATH) for name in names)
    return any(_values_at(value, path) for path in paths)


def parse_hit(hit: Any) -> dict[str, Any]:
    """Return the `EVENT_FIELDS` of a hit or a document. Raise ValueError if it is malformed."""
    if not isinstance(hit, dict):
        raise ValueError("there is no object")
    documents = _find_documents(hit)
    event_type = _text_at(hit, "_type")
    parent = ""
    has_key = _first_text(documents, "Prefix") or _first_text(documents, "DcxID")
    if not has_key and any(map(_has_couchbase_fields, documents)):
        # Since Elasticsearch 7, this nesting is all that marks a Couchbase event.
        parent = _COUCHBASE_PATH
        if event_type in (None, "_doc"):
            event_type = "couchbaseDocument"
    prefix = _first_text(documents, f"{parent}Prefix")
    dcx_id = _first_text(documents, f"{parent}DcxID")
    return {
        **_parse_key((prefix or "").strip(), (dcx_id or "").strip()),
        "Status": normalise_status(_first_text(documents, f"{parent}TransactionStatus")),
        "Type": event_type,
        "Prefix": prefix,
        "Code": _first_text(documents, f"{parent}TransactionCode"),
        "SubCode": _first_text(documents, f"{parent}TransactionSubCode"),
        "Errors": _first_messages(documents, f"{parent}TransactionErrors", "Error"),
        "Warnings": _first_messages(documents, f"{parent}TransactionErrors", "Warning"),
        "Index": _text_at(hit, "_index"),
        "Id": _text_at(hit, "_id"),
    }


def normalise_status(text: str | None) -> str:
    """Return `OK` or `KO` for any spelling of those, since every status but `OK` is a failure."""
    status = (text or "").strip()
    return {"ok": "OK", "ko": "KO"}.get(simplify_name(status), status)


def _find_documents(hit: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the objects that may hold the event's fields, with their names in lower case."""
    source = get_field(hit, "_source")
    fields = get_field(hit, "fields")
    if not isinstance(source, dict | None):
        raise ValueError("_source is not an object")
    documents = [document for document in (source, fields) if isinstance(document, dict)]
    if source is None and (is_document(hit) or not is_hit(hit)):
        documents.append(hit)
    if not documents:
        raise ValueError("there is neither _source nor fields: ask Elasticsearch for one of them")
    return [_relevant_fields(document) for document in documents]


def _relevant_fields(document: dict[str, Any]) -> dict[str, Any]:
    """Drop the fields that are never read. There are hundreds, and each look-up scans them all."""
    relevant = {}
    for name, value in document.items():
        lower_name = name.lower()
        if lower_name.startswith(_RELEVANT_NAME_STARTS):
            relevant[lower_name] = value
    return relevant


def _has_couchbase_fields(document: dict[str, Any]) -> bool:
    is_nested = isinstance(document.get("doc"), dict)
    return is_nested or any(name.startswith(_COUCHBASE_PATH) for name in document)


def _parse_key(prefix: str, dcx_id: str) -> dict[str, Any]:
    """Return the DcxId, TrxNb and TreeId from the prefix, or else the session alone."""
    if match := _PREFIX.fullmatch(prefix):
        return match.groupdict() | {"TreeId": int(match["TreeId"])}
    if not dcx_id and _BARE_DCX_ID.fullmatch(prefix):
        dcx_id = prefix
    return {"DcxId": dcx_id, "TrxNb": NO_TRANSACTION, "TreeId": 0}


def _first_text(documents: list[dict[str, Any]], path: str) -> str | None:
    """Return a field's text, or that of its `.keyword` variant, from the first document with it."""
    for document in documents:
        text = _text_at(document, path) or _text_at(document, f"{path}.keyword")
        if text:
            return text
    return None


def _first_messages(documents: list[dict[str, Any]], path: str, kind: str) -> list[str]:
    """Return the messages of a kind, `Error` or `Warning`, from the first document with any."""
    for document in documents:
        if messages := _read_messages(document, path, kind):
            return messages
    return []


def _read_messages(document: dict[str, Any], path: str, kind: str) -> list[str]:
    """Read a list such as `Errors`, whose items are texts or objects like `{"Error": text}`."""
    if not any("transactionerrors" in name or name == "doc" for name in document):
        return []
    if not all(isinstance(value, dict) for value in _values_at(document, path)):
        raise ValueError("TransactionErrors is not an object")
    items = _values_at(document, f"{path}.{kind}s")
    for item in items:
        if isinstance(item, dict) and item:
            field_names = {name.lower().partition(".")[0] for name in item}
            if kind.lower() not in field_names:
                raise ValueError(f"an item of {kind}s has no {kind}")
    text_path = f"{path}.{kind}s.{kind}"
    values = [item for item in items if not isinstance(item, dict)]
    values += _values_at(document, text_path) or _values_at(document, f"{text_path}.keyword")
    texts = [_as_text(value, kind) for value in values]
    return [text for text in texts if text]


def _values_at(parent: Any, path: str) -> list[Any]:
    """Return every value that a dotted path leads to, other than null and empty text.

    Elasticsearch makes no difference between nested objects and dotted names, nor between a value
    and a list of that one value.
    """
    if not isinstance(parent, dict):
        return []
    values = []
    lower_path = path.lower()
    for key, value in parent.items():
        name = key.lower()
        if not lower_path.startswith(name):
            continue
        if name == lower_path:
            values += _as_list(value)
        elif lower_path[len(name)] == ".":
            for child in _as_list(value):
                values += _values_at(child, lower_path[len(name) + 1 :])
    return values


def _as_list(value: Any) -> list[Any]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item not in (None, "")]


def _text_at(parent: Any, path: str) -> str | None:
    """Return the one text at a dotted path, or None. Raise ValueError if there are several."""
    values = _values_at(parent, path)
    if len(values) > 1 and any(value != values[0] for value in values):
        raise ValueError(f"{path} is not a single text")
    return _as_text(values[0], path) if values else None


def _as_text(value: Any, name: str) -> str:
    if isinstance(value, dict | list | bool):
        raise ValueError(f"{name} is not a single text")
    text = str(value)
    # Text copied from a web page can have all its spaces turned into no-break ones.
    return text if " " in text else text.replace("\xa0", " ")

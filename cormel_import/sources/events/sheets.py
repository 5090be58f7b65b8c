"""Events as a table: an export from Kibana's Discover, a summary's fields, or our `fum.csv`."""

import json
import re
from pathlib import Path
from typing import Any
from unicodedata import normalize

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.text.delimited import check_utf8, read_table, simplify_name
from cormel_import.formats.text.formula_escaping import unescape_formula
from cormel_import.sources.events.documents import event_of, spelt_status
from cormel_import.sources.events.summary import event_of_record
from cormel_import.sources.events.table import FIELDS, event_table
from cormel_import.sources.events.tables import MESSAGE_SEPARATOR

_EXPECTED = "Prefix and TransactionStatus, or DcxId, TrxNb and Status"
_MESSAGES = {name: f"TransactionErrors.{name}s.{name}" for name in ("Error", "Warning")}
_PATHS = (
    *("Prefix", "DcxID", "TransactionStatus", "TransactionCode", "TransactionSubCode"),
    *("TransactionErrors", "TransactionErrors.Errors", "TransactionErrors.Warnings"),
    *_MESSAGES.values(),
)
# Columns by their simplified names: a document's fields, and a summary's.
_DOCUMENT = {simplify_name(p): p for path in _PATHS for p in (path, f"doc.{path}")}
_SUMMARY = {simplify_name(name): name for name in FIELDS} | {"transactionstatus": "Status"}
_NO_VALUE = ("", "-", "(empty)", "(null)")
# Discover joins a field's values by a comma, which a message may hold too; a code starts the next.
_NEXT_MESSAGE = re.compile(r", (?=\S+ - )")
# What a spreadsheet makes of 2-3 or 2-3-4.
_DATE = re.compile(r"\d+[/.]\d+[/.]\d+|\d+-[A-Za-z]{3}|[A-Za-z]{3}-\d+|\d{4}-\d\d-\d\d.*")


def read_sheet(path: Path) -> pl.DataFrame:
    rows = read_table(path, lambda cells: bool(_columns(cells)), _EXPECTED)
    _, header = next(rows)
    columns, events = _columns(header), []
    for line, cells in rows:
        if cells == header:
            continue
        try:
            if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
                raise ValueError(f"there are {len(cells)} fields, and the header has {len(header)}")
            values: dict[str, str] = {}
            for position, name in columns.items():
                check_utf8(path, line, cells[position])
                if (text := unescape_formula(cells[position]).strip()) not in _NO_VALUE:
                    values.setdefault(name, text)
            is_summary = "TrxNb" in columns.values()
            events.append(_from_summary(values) if is_summary else _from_document(values))
        except ValueError as error:
            raise BadFileError(path, f"is malformed: at line {line:,}, {error}") from None
    return event_table(path, events)


def header_of(path: Path) -> list[str]:
    return next(read_table(path, lambda cells: bool(_columns(cells)), _EXPECTED))[1]


def _columns(header: list[str]) -> dict[int, str]:
    """Each column that we read, by position; none if this is no header of events."""
    names = [re.sub(r"^(source|fields)(?=.)|keyword$", "", simplify_name(cell)) for cell in header]
    summary = {n: _SUMMARY[name] for n, name in enumerate(names) if name in _SUMMARY}
    if {"DcxId", "TrxNb", "Status"} <= set(summary.values()):
        return summary
    known = dict(_DOCUMENT)
    if "extractname" in names:
        known |= {"type": "_type", "errors": "Errors", "warnings": "Warnings"}
    columns = {n: known[name] for n, name in enumerate(names) if name in known}
    fields = {name.removeprefix("doc.") for name in columns.values()}
    if len(fields & {"Prefix", "DcxID", "TransactionStatus"}) < 2:
        return {}
    hit = ("_id", "_index", "_type")
    return columns | {n: name for n, c in enumerate(header) if (name := c.strip().lower()) in hit}


def _from_document(values: dict[str, str]) -> dict[str, Any]:
    hit: dict[str, Any] = {name: values.pop(name) for name in list(values) if name[0] == "_"}
    source: dict[str, Any] = dict(values)
    for name, text in values.items():
        if name in ("Errors", "Warnings"):
            source[_MESSAGES[name[:-1]]] = text.split(MESSAGE_SEPARATOR)
        elif "TransactionErrors" in name:
            source[name] = _several(text)
    return event_of(hit | {"_source": source})


def _several(text: str) -> Any:
    if not re.match(r'\[\s*["{\]]|\{\s*"', text):
        return _NEXT_MESSAGE.split(text)
    try:
        return json.loads(text if text[0] == "[" else f"[{text}]")
    except (ValueError, RecursionError):
        raise ValueError(f"{text[:40]!r} starts like JSON, and is not") from None


def _from_summary(values: dict[str, str]) -> dict[str, Any]:
    record: dict[str, Any] = values | {"Status": spelt_status(values.get("Status"))}
    record["TrxNb"] = number = normalize("NFKC", values.get("TrxNb", "0")).removesuffix(".0")
    if _DATE.fullmatch(number):
        raise ValueError(f"TrxNb is {number}: a spreadsheet has made it a date. Import it as text")
    if re.fullmatch(r"[0-9]+[.,][0-9]+(e[+-]?[0-9]+)?", number, re.IGNORECASE):
        raise ValueError(
            f"TrxNb is {number}: a spreadsheet has made it a number. Import it as text"
        )
    tree = values.get("TreeId", number.partition("-")[0]).removesuffix(".0")
    if not re.fullmatch(r"-?[0-9]{1,18}", tree):
        raise ValueError(f"TreeId is {tree[:40]!r}, and must be an integer")
    for name in ("Errors", "Warnings"):
        record[name] = values[name].split(MESSAGE_SEPARATOR) if name in values else []
    return event_of_record(record | {"TreeId": int(tree)})

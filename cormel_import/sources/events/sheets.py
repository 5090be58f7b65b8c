"""Read a *sheet*: events in a CSV or TSV file, with one event in each row.

There are two layouts. In a *document sheet* the columns are the fields of an Elasticsearch
document, as Kibana's Discover exports them and as our `fum.csv` has them. In a *summary sheet* they
are the fields of an event summary, of which DcxId, TrxNb and Status are required.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unicodedata import normalize

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.text.delimited import check_utf8, read_table, simplify_name
from cormel_import.formats.text.formula_escaping import unescape_formula
from cormel_import.sources.events.count_tables import MESSAGE_SEPARATOR
from cormel_import.sources.events.documents import normalise_status, parse_hit
from cormel_import.sources.events.event_table import EVENT_FIELDS, build_event_table
from cormel_import.sources.events.summary import parse_summary_record

_EXPECTED_COLUMNS = "Prefix and TransactionStatus, or DcxId, TrxNb and Status"
_MESSAGE_PATHS = {
    "Errors": "TransactionErrors.Errors.Error",
    "Warnings": "TransactionErrors.Warnings.Warning",
}
_DOCUMENT_PATHS = (
    "Prefix",
    "DcxID",
    "TransactionStatus",
    "TransactionCode",
    "TransactionSubCode",
    "TransactionErrors",
    "TransactionErrors.Errors",
    "TransactionErrors.Warnings",
    *_MESSAGE_PATHS.values(),
)
_HIT_METADATA = ("_id", "_index", "_type")

# These three map a column's simplified name to the field that it holds.
_DOCUMENT_FIELDS = {
    simplify_name(variant): variant for path in _DOCUMENT_PATHS for variant in (path, f"doc.{path}")
}
_FUM_CSV_FIELDS = {"type": "_type", "errors": "Errors", "warnings": "Warnings"}
_SUMMARY_FIELDS = {simplify_name(name): name for name in EVENT_FIELDS}
_SUMMARY_FIELDS["transactionstatus"] = "Status"

# What exports add to a field's name, as in `_source.Prefix` and `Prefix.keyword`.
_NAME_AFFIX = re.compile(r"^(source|fields)(?=.)|keyword$")
_EMPTY_CELLS = ("", "-", "(empty)", "(null)")
_JSON_START = re.compile(r'\[\s*["{\]]|\{\s*"')
# Discover joins a field's values by a comma, which a message may hold too; a code starts the next.
_MESSAGE_BOUNDARY = re.compile(r", (?=\S+ - )")
# What a spreadsheet makes of a TrxNb such as 2-3 or 2-3-4.
_DATE = re.compile(r"\d+[/.]\d+[/.]\d+|\d+-[A-Za-z]{3}|[A-Za-z]{3}-\d+|\d{4}-\d\d-\d\d.*")
_DECIMAL = re.compile(r"[0-9]+[.,][0-9]+(e[+-]?[0-9]+)?", re.IGNORECASE)


def read_sheet(path: Path) -> pl.DataFrame:
    """Read all the events in a sheet. A row that repeats the header is skipped."""
    rows = _read_rows(path)
    _, header = next(rows)
    fields = _fields_by_position(header)
    parse_row = _parse_summary_row if "TrxNb" in fields.values() else _parse_document_row
    events = []
    for line, cells in rows:
        if cells == header:
            continue
        try:
            if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
                raise ValueError(f"there are {len(cells)} fields, and the header has {len(header)}")
            values: dict[str, str] = {}
            for position, name in fields.items():
                check_utf8(path, line, cells[position])
                text = unescape_formula(cells[position]).strip()
                if text not in _EMPTY_CELLS:
                    values.setdefault(name, text)
            events.append(parse_row(values))
        except ValueError as error:
            raise BadFileError(path, f"is malformed: at line {line:,}, {error}") from None
    return build_event_table(path, events)


def read_sheet_header(path: Path) -> list[str]:
    """Return the sheet's column names. Raise NoHeaderError if the file is no sheet of events."""
    _, header = next(_read_rows(path))
    return header


def _read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of the header, and then of each row."""
    return read_table(path, lambda cells: bool(_fields_by_position(cells)), _EXPECTED_COLUMNS)


def _fields_by_position(header: list[str]) -> dict[int, str]:
    """Return the field of each column that is read, or nothing if this is no header of events."""
    names = [_NAME_AFFIX.sub("", simplify_name(cell)) for cell in header]
    summary_fields = _look_up(names, _SUMMARY_FIELDS)
    if {"DcxId", "TrxNb", "Status"} <= set(summary_fields.values()):
        return summary_fields
    is_fum_csv = "extractname" in names
    fields = _look_up(names, _DOCUMENT_FIELDS | _FUM_CSV_FIELDS if is_fum_csv else _DOCUMENT_FIELDS)
    unnested_fields = {name.removeprefix("doc.") for name in fields.values()}
    if len(unnested_fields & {"Prefix", "DcxID", "TransactionStatus"}) < 2:
        return {}
    for position, cell in enumerate(header):
        name = cell.strip().lower()
        if name in _HIT_METADATA:
            fields[position] = name
    return fields


def _look_up(names: list[str], fields: dict[str, str]) -> dict[int, str]:
    return {position: fields[name] for position, name in enumerate(names) if name in fields}


def _parse_document_row(values: dict[str, str]) -> dict[str, Any]:
    """Rebuild the hit that a row was exported from, and parse that."""
    hit: dict[str, Any] = {name: text for name, text in values.items() if name in _HIT_METADATA}
    source: dict[str, Any] = {name: text for name, text in values.items() if name not in hit}
    for name, text in values.items():
        if name in _MESSAGE_PATHS:
            source[_MESSAGE_PATHS[name]] = text.split(MESSAGE_SEPARATOR)
        elif "TransactionErrors" in name:
            source[name] = _parse_message_list(text)
    return parse_hit(hit | {"_source": source})


def _parse_message_list(text: str) -> Any:
    """Parse a cell with several messages, which are either JSON or joined by commas."""
    if not _JSON_START.match(text):
        return _MESSAGE_BOUNDARY.split(text)
    try:
        return json.loads(text if text[0] == "[" else f"[{text}]")
    except (ValueError, RecursionError):
        raise ValueError(f"{text[:40]!r} starts like JSON, and is not") from None


def _parse_summary_row(values: dict[str, str]) -> dict[str, Any]:
    """Parse a row of a summary sheet, and refuse a TrxNb that a spreadsheet has altered."""
    trx_nb = normalize("NFKC", values.get("TrxNb", "0")).removesuffix(".0")
    if _DATE.fullmatch(trx_nb):
        raise ValueError(f"TrxNb is {trx_nb}: a spreadsheet has made it a date. Import it as text")
    if _DECIMAL.fullmatch(trx_nb):
        raise ValueError(
            f"TrxNb is {trx_nb}: a spreadsheet has made it a number. Import it as text"
        )
    tree_id = values.get("TreeId", trx_nb.partition("-")[0]).removesuffix(".0")
    if not re.fullmatch(r"-?[0-9]{1,18}", tree_id):
        raise ValueError(f"TreeId is {tree_id[:40]!r}, and must be an integer")
    record: dict[str, Any] = {
        **values,
        "Status": normalise_status(values.get("Status")),
        "TrxNb": trx_nb,
        "TreeId": int(tree_id),
    }
    for name in ("Errors", "Warnings"):
        record[name] = values[name].split(MESSAGE_SEPARATOR) if name in values else []
    return parse_summary_record(record)

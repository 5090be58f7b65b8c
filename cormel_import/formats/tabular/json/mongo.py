"""Replace the typed values of MongoDB's Extended JSON with plain ones."""

import datetime
import re

import polars as pl

from cormel_import.formats.tabular.json.mixed_values import JSON_NUMBER

# MongoDB's Extended JSON wraps a value in an object that names its type. Each pattern has the
# wrapper's name and the value, whose first group is the plain JSON.
_WRAPPERS = {
    "oid|uuid|symbol": r'("[^"\\]*")',
    "number(?:Int|Long|Double|Decimal)": f'"({JSON_NUMBER})"',
    "date": r'("[^"\\]*")',
}
_DATE_IN_MILLISECONDS = r'\{\s*"\$date"\s*:\s*(-?[0-9]{1,14})\s*\}'
_NON_FINITE_NUMBER = r'\{\s*"\$number(?:Double|Decimal)"\s*:\s*("(?:NaN|-?Infinity)")\s*\}'
_EPOCH = datetime.datetime(1970, 1, 1)


def unwrap_extended_json(texts: pl.Series) -> pl.Series:
    """Replace each wrapper, such as `{"$oid": "ab12"}`, with the plain value in it."""
    for names, value in _WRAPPERS.items():
        texts = texts.str.replace_all(rf'\{{\s*"\$(?:{names})"\s*:\s*{value}\s*\}}', "$1")
    texts = texts.str.replace_all(_NON_FINITE_NUMBER, "$1")
    rows = texts.str.contains(_DATE_IN_MILLISECONDS).arg_true()
    rewritten = [
        re.sub(_DATE_IN_MILLISECONDS, _milliseconds_as_iso, text) for text in texts.gather(rows)
    ]
    return texts.scatter(rows, rewritten) if rewritten else texts


def _milliseconds_as_iso(wrapped: re.Match[str]) -> str:
    """Return a wrapped date as a JSON string, or unchanged if it is out of range."""
    try:
        timestamp = _EPOCH + datetime.timedelta(milliseconds=int(wrapped[1]))
    except OverflowError:
        return wrapped[0]
    return f'"{timestamp.isoformat()}Z"'

"""Rewrite JSON records whose values a plain parser would misread, before polars parses them."""

import datetime
import re
from decimal import Context, Decimal

import polars as pl

_DECIMAL = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
# MongoDB's Extended JSON wraps a value in an object that names its type. Each pattern has the
# wrapper's name and the value, whose first group is the plain JSON.
_WRAPPERS = {
    "oid|uuid|symbol": r'("[^"\\]*")',
    "number(?:Int|Long|Double|Decimal)": f'"({_DECIMAL})"',
    "date": r'("[^"\\]*")',
}
_DATE_IN_MILLISECONDS = r'\{\s*"\$date"\s*:\s*(-?[0-9]{1,14})\s*\}'
_NON_FINITE_NUMBER = r'\{\s*"\$number(?:Double|Decimal)"\s*:\s*("(?:NaN|-?Infinity)")\s*\}'
_EPOCH = datetime.datetime(1970, 1, 1)

# A float keeps any fifteen digits, so only these numbers are in doubt.
_LONG_NUMBER = r"[:,\[]\s*-?(?:[0-9.]{17,}(?:[eE][-+]?[0-9]+)?|[0-9.]+[eE]-[0-9]{3,})"
_STRING_OR_NUMBER = re.compile(rf'"(?:[^"\\]|\\.)*+"|{_DECIMAL}')
# polars reads integers of up to 128 bits exactly.
_MAX_INTEGER_DIGITS = 38


def rewrite_records(records: pl.Series) -> pl.Series:
    """Unwrap MongoDB's typed values, and quote each number that would round as a float."""
    if records.str.contains('"$', literal=True).any():
        records = _unwrap_extended_json(records)
    return _quote_long_numbers(records)


def _unwrap_extended_json(records: pl.Series) -> pl.Series:
    """Replace each wrapper, such as `{"$oid": "ab12"}`, with the plain value in it."""
    for names, value in _WRAPPERS.items():
        records = records.str.replace_all(rf'\{{\s*"\$(?:{names})"\s*:\s*{value}\s*\}}', "$1")
    records = records.str.replace_all(_NON_FINITE_NUMBER, "$1")
    rows = records.str.contains(_DATE_IN_MILLISECONDS).arg_true()
    rewritten = [
        re.sub(_DATE_IN_MILLISECONDS, _milliseconds_as_iso, text) for text in records.gather(rows)
    ]
    return records.scatter(rows, rewritten) if rewritten else records


def _milliseconds_as_iso(wrapped: re.Match[str]) -> str:
    """Return a wrapped date as a JSON string, or unchanged if it is out of range."""
    try:
        timestamp = _EPOCH + datetime.timedelta(milliseconds=int(wrapped[1]))
    except OverflowError:
        return wrapped[0]
    return f'"{timestamp.isoformat()}Z"'


def _quote_long_numbers(records: pl.Series) -> pl.Series:
    """Turn each number that polars would round into a string."""
    numbers = records.str.extract_all(_LONG_NUMBER).explode(empty_as_null=False).drop_nulls()
    numbers = numbers.str.strip_chars_start(":,[ \t")
    is_integer = ~numbers.str.contains("[.eE]") & (numbers.str.len_bytes() <= _MAX_INTEGER_DIGITS)
    numbers = numbers.filter(~is_integer)
    # Most long numbers were printed from floats, which this finds without a Python call for each.
    is_exact = numbers.cast(pl.Float64, strict=False).cast(pl.String) == numbers
    inexact_numbers = set(filter(_would_round, numbers.filter(~is_exact).unique()))
    if not inexact_numbers:
        return records

    def quote_if_inexact(token: re.Match[str]) -> str:
        return f'"{token[0]}"' if token[0] in inexact_numbers else token[0]

    rows = records.str.contains(_LONG_NUMBER).arg_true()
    return records.scatter(
        rows, [_STRING_OR_NUMBER.sub(quote_if_inexact, text) for text in records[rows]]
    )


def _would_round(text: str) -> bool:
    """Tell whether the nearest float, printed with as many digits, is another number."""
    if not re.fullmatch(_DECIMAL, text) or not re.search("[.eE]", text):
        return text.lstrip("-").isdecimal()
    # No float has an exponent of four digits.
    if re.search("[eE][-+]?[0-9]{4}", text):
        return True
    number = Decimal(text)
    digits = len("".join(map(str, number.as_tuple().digits)).rstrip("0")) or 1
    return Context(prec=digits).create_decimal_from_float(float(text)) != number

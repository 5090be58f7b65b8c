"""Parse a JSON field whose values have several kinds, or are numbers that a float would round.

The values come as JSON text, and get the one type that holds them all. Often that is text.
"""

import json
import re
from decimal import Context, Decimal
from functools import reduce
from typing import Any

import polars as pl

from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT, common_item_type, common_type

JSON_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"

# A float keeps any fifteen digits, so only these numbers are in doubt. `scalars` calls them long.
_LONG_NUMBER = r"(?:^|[:,\[]\s*)-?(?:[0-9.]{17,}(?:[eE][-+]?[0-9]+)?|[0-9.]+[eE]-[0-9]{3,})"
_STRING_OR_NUMBER = re.compile(rf'"(?>(?:[^"\\]++|\\.)*)"|{JSON_NUMBER}')
# polars reads integers of up to 128 bits exactly.
_MAX_INTEGER_DIGITS = 38
_INT128_LIMIT = 1 << 127
_SCALAR_TYPES: dict[type, Any] = {type(None): pl.Null, bool: pl.Boolean, float: pl.Float64}


def parse_as_text(texts: pl.Series) -> pl.Series:
    """Parse scalars of any kinds as text."""
    return _decode(_quote_inexact_numbers(texts), pl.String)


def parse_mixed(texts: pl.Series, are_items: bool = False) -> pl.Series:
    """Parse the values of a field, or the items of its lists. Python looks at each distinct one."""
    texts = _quote_inexact_numbers(texts)
    distinct = texts.drop_nulls().unique(maintain_order=True)
    values = list(map(json.loads, distinct))
    # Lists go first, so that the order of the records does not decide whether they stay lists.
    dtypes = sorted(dict.fromkeys(map(_type_of, values)), key=lambda dtype: dtype != pl.List)
    dtype = reduce(common_item_type if are_items else common_type, dtypes, pl.Null)
    wrapped = pl.Series([json.dumps(_wrap_single_items(value, dtype)) for value in values])
    return _decode(texts.replace(distinct, wrapped), dtype)


def inexact_numbers(texts: pl.Series) -> set[str]:
    """Return the numbers in some JSON values that polars would round."""
    numbers = texts.str.extract_all(_LONG_NUMBER).explode(empty_as_null=False).drop_nulls()
    numbers = numbers.str.strip_chars_start(":,[ \t\r\n")
    is_integer = ~numbers.str.contains("[.eE]") & (numbers.str.len_bytes() <= _MAX_INTEGER_DIGITS)
    numbers = numbers.filter(~is_integer)
    # Most long numbers were printed from floats, which this finds without a Python call for each.
    is_exact = numbers.cast(pl.Float64, strict=False).cast(pl.String) == numbers
    return set(filter(_would_round, numbers.filter(~is_exact).unique()))


def _decode(texts: pl.Series, dtype: Any) -> pl.Series:
    """Parse values that have no line breaks in this type."""
    lines = ('{"value":' + texts.fill_null("null") + "}").str.join("\n").cast(pl.Binary).item()
    return pl.read_ndjson(lines, schema={"value": dtype}).to_series()


def _quote_inexact_numbers(texts: pl.Series) -> pl.Series:
    """Turn each number that polars would round into a string."""
    inexact = inexact_numbers(texts)
    if not inexact:
        return texts

    def quote_if_inexact(token: re.Match[str]) -> str:
        return f'"{token[0]}"' if token[0] in inexact else token[0]

    rows = texts.str.contains(_LONG_NUMBER).arg_true()
    return texts.scatter(
        rows, [_STRING_OR_NUMBER.sub(quote_if_inexact, text) for text in texts[rows]]
    )


def _would_round(text: str) -> bool:
    """Tell whether the nearest float, printed with as many digits, is another number."""
    if not re.fullmatch(JSON_NUMBER, text) or not re.search("[.eE]", text):
        return text.lstrip("-").isdecimal()
    # No float has an exponent of four digits.
    if re.search("[eE][-+]?[0-9]{4}", text):
        return True
    number = Decimal(text)
    digits = len("".join(map(str, number.as_tuple().digits)).rstrip("0")) or 1
    return Context(prec=digits).create_decimal_from_float(float(text)) != number


def _wrap_single_items(value: Any, dtype: Any) -> Any:
    """Put a list around each single value of a field that is a list in other records."""
    if dtype == pl.List and value is not None:
        items = value if isinstance(value, list) else [value]
        return [_wrap_single_items(item, dtype.inner) for item in items]
    if dtype == pl.Struct and isinstance(value, dict):
        types = dtype.to_schema()
        return {name: _wrap_single_items(item, types[name]) for name, item in value.items()}
    return value


def _type_of(value: Any) -> Any:
    """Return the polars type of a parsed JSON value, by the rules of `type_by_values`."""
    if isinstance(value, dict):
        return pl.Struct({name: _type_of(item) for name, item in value.items()})
    if isinstance(value, list):
        return pl.List(reduce(common_item_type, map(_type_of, value), pl.Null))
    if type(value) is int and abs(value) < _INT128_LIMIT:
        return pl.Int64 if abs(value) <= EXACT_AS_FLOAT else pl.Int128
    return _SCALAR_TYPES.get(type(value), pl.String)

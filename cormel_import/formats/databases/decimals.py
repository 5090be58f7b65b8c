"""Convert the exact numbers that a database sends as text."""

import polars as pl

from cormel_import.formats.tabular.flattening import MAX_DECIMAL_DIGITS, list_items


def parse_decimals(texts: pl.Series, digits: tuple[int, int] | None = None) -> pl.Series:
    """Return numbers, or lists of them, as decimals. They stay text if one is too long or NaN.

    `digits` has the precision and the scale that the column declares. Without them, the scale is
    that of the longest fraction.
    """
    is_list = texts.dtype == pl.List
    items = (list_items(texts) if is_list else texts).cast(pl.String)
    precision, scale = digits or (MAX_DECIMAL_DIGITS, _longest_fraction(items))
    if not 0 <= scale <= precision <= MAX_DECIMAL_DIGITS:
        return parse_decimals(texts) if digits else texts
    decimals = items.cast(pl.Decimal(precision, scale), strict=False)
    if decimals.null_count() > items.null_count():
        return texts
    return texts.cast(pl.List(decimals.dtype)) if is_list else decimals


def _longest_fraction(texts: pl.Series) -> int:
    lengths = texts.str.len_bytes() - texts.str.find(".", literal=True) - 1
    return int(lengths.to_frame().max().item() or 0)

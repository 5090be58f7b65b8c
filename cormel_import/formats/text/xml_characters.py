"""Text for XML and for pictures, which cannot hold every character."""

import polars as pl

# XML has no way to write most control characters, so Unicode's pictures of them stand in.
_STAND_INS = {chr(code): chr(0x2400 + code) for code in range(32)} | dict.fromkeys(
    "\ufffe\uffff", "\ufffd"
)
_ONE_LINE = str.maketrans(_STAND_INS)


def displayable(text: str) -> str:
    """As one line."""
    return text.translate(_ONE_LINE)


def xml_safe(text: pl.Expr) -> pl.Expr:
    """Tabs and line breaks stay."""
    return text.str.replace_many(
        {old: new for old, new in _STAND_INS.items() if old not in "\t\n\r"}
    )

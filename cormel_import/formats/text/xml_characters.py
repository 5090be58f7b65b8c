"""Replace the characters that XML and pictures cannot hold."""

import polars as pl

# The start of Unicode's block of visible symbols for the control characters.
_CONTROL_PICTURES = 0x2400
# XML has no way to write most control characters, so Unicode's pictures of them stand in.
_REPLACEMENTS = {chr(code): chr(_CONTROL_PICTURES + code) for code in range(32)} | dict.fromkeys(
    "\ufffe\uffff", "\ufffd"
)
_SINGLE_LINE_TABLE = str.maketrans(_REPLACEMENTS)


def to_single_line(text: str) -> str:
    """Return text as one line, with a visible symbol for each control character."""
    return text.translate(_SINGLE_LINE_TABLE)


def make_xml_safe(text: pl.Expr) -> pl.Expr:
    """Replace the characters that XML forbids. Tabs and line breaks are kept."""
    return text.str.replace_many(
        {old: new for old, new in _REPLACEMENTS.items() if old not in "\t\n\r"}
    )

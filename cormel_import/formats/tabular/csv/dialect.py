"""Define how the rows of a delimited text file are written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    """Says how the rows of one file are written."""

    separator: str
    # Empty if quotes are ordinary text.
    quote: str
    # The table's number of columns. A row needs `min_cells` cells, and may have up to `max_cells`
    # if those beyond `width` are empty.
    width: int
    min_cells: int
    max_cells: int
    # Whether spaces before a cell's text, and those after it, only align the columns.
    strips_leading_spaces: bool = False
    strips_trailing_spaces: bool = False
    # Whether lines of dashes are drawn between rows.
    has_rules: bool = False
    # Whether a backslash escapes the next character.
    has_escapes: bool = False
    # The header's cells, by which a repeat of it is recognised.
    header: tuple[str, ...] = ()
    # What comment lines start with, or empty.
    comment: str = ""

"""Keep text from running as a formula when a CSV is opened in a spreadsheet."""

import re

# A spreadsheet may run a cell that starts like this. An apostrophe in front makes it text.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def as_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if re.match(FORMULA, text) else text


def from_cell(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell[1:]) else cell

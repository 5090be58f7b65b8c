"""Keep text from running as a formula when a CSV is opened in a spreadsheet."""

import re

# A spreadsheet may run a cell that starts like this. An apostrophe in front makes it text.
FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if re.match(FORMULA_START, text) else text


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and re.match(FORMULA_START, cell[1:]) else cell

"""Keep text from running as a formula when a CSV is opened in a spreadsheet."""

import re

# An apostrophe in front of a cell that starts like this makes it text.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def as_cell(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell[1:]) else cell

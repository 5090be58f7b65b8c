"""Work out from a text table's first lines how it is laid out: header, separator and padding.

A *rule* is a line of dashes, such as psql and Markdown draw below the header.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_text
from cormel_import.formats.tabular.chunks import (
    MAX_ROW_BYTES,
    ReadOptions,
    SettingNeededError,
    fold_name,
    names_from_header,
    title_notices,
)
from cormel_import.formats.tabular.csv.dialect import Dialect
from cormel_import.formats.text.separators import (
    SEPARATORS,
    Sample,
    filled_width,
    find_header,
    first_lines,
    sniff,
)

# What psql, sqlcmd, mysql and Markdown put below the header.
_RULE = re.compile(r"[-+|:,;\s]*")
_ROW_NAME = "row_name"


@dataclass(frozen=True)
class Layout:
    """Says how a file's rows are written, what its columns are called, and where data starts."""

    dialect: Dialect
    names: list[str]
    # The number of lines before the first row of data.
    skipped_lines: int
    notices: tuple[str, ...]


def find_layout(path: Path, options: ReadOptions) -> Layout:
    """Read the start of a file, and infer what the mapping has not said about it."""
    skipped_lines, head = _read_head(path, options)
    quote = '"' if options.quote is None else options.quote
    sample = sniff(head, options.header_score, options.separator or SEPARATORS, quote)
    if not any(map(filled_width, sample.rows)) and (options.header or not options.columns):
        raise BadFileError(path, "is empty")
    if "\0" in _line_at(head, 0):
        raise BadFileError(path, "is not a table of text. If it has another format, name that")

    first_row = _first_row(sample, options)
    table_start = sample.lines_before(first_row)
    header_end = sample.line_ends[first_row] if options.header else 0
    has_rule = options.header and _is_rule(_line_at(head, header_end))
    first_data_row = first_row + int(options.header) + int(has_rule)
    body = [row for row in sample.rows[first_data_row:] if row]
    usual_width = _usual_width(body)
    header = sample.rows[first_row] if options.header else [""] * usual_width
    if options.header and _lacks_a_name(header, body):
        header = _with_row_name(path, header, options)
    names = names_from_header(path, header, options)

    # Some programs end each row with a separator.
    has_trailing_separator = usual_width == len(names) + 1 and all(
        not row[-1] for row in body if len(row) == usual_width
    )
    min_cells = filled_width(header) if options.header and not options.columns else len(names)
    max_cells = max(len(names) + has_trailing_separator, len(header) if options.header else 0)
    if _has_no_quoting(head[table_start:], sample.separator, has_rule, options):
        quote = ""
    first_line = _line_at(head, table_start)
    separator_count = first_line.count(sample.separator)
    has_spaces_after = 0 < separator_count == first_line.count(f"{sample.separator} ")
    has_spaces_before = 0 < separator_count == first_line.count(f" {sample.separator}")
    dialect = Dialect(
        sample.separator,
        quote,
        width=len(names),
        min_cells=0 if options.short_rows == "accept" else min_cells,
        max_cells=max_cells,
        strips_leading_spaces=has_rule or has_spaces_after,
        strips_trailing_spaces=has_rule or has_spaces_before,
        has_rules=has_rule,
        has_escapes=options.escape == "backslash",
        header=tuple(sample.rows[first_row]) if options.header else (),
        comment=_comment_prefix(head[:table_start]) if options.comment is None else options.comment,
    )
    if not options.header:
        return Layout(dialect, names, skipped_lines, ())
    title = [row for row in sample.rows[:first_row] if not _is_rule("".join(row))]
    notices = title_notices(path, title, skipped_lines + table_start + 1)
    return Layout(dialect, names, skipped_lines + header_end, notices)


def _read_head(path: Path, options: ReadOptions) -> tuple[int, list[str]]:
    """Return how many lines `skip` drops, and the first lines after them with comments blanked."""
    with open_text(path, options.encoding) as stream:
        lines = iter(partial(stream.readline, MAX_ROW_BYTES), "")
        skipped_lines = sum(1 for _ in islice(lines, options.skip or 0))
        head = first_lines(lines)
    if options.comment:
        head = ["\n" if line.startswith(options.comment) else line for line in head]
    return skipped_lines, head


def _line_at(lines: list[str], index: int) -> str:
    return lines[index] if index < len(lines) else ""


def _first_row(sample: Sample, options: ReadOptions) -> int:
    """Return the number of the header in the sample or, without one, of the first row."""
    rows = sample.rows
    if not options.header or options.skip is not None:
        return next((index for index, row in enumerate(rows) if filled_width(row)), 0)
    first = find_header(rows, options.header_score)
    # R leaves the column of row names out of its header, and numbers its rows from 1.
    if first and not sample.score and _lacks_a_name(rows[first - 1], rows[first:]):
        names = {fold_name(name) for name in options.columns}
        is_named = names.issuperset(map(fold_name, rows[first - 1]))
        if is_named or any(re.fullmatch(r"-?[0-9.]+", cell) for cell in rows[first]):
            return first - 1
    return first


def _usual_width(rows: list[list[str]]) -> int:
    """Return the most common number of cells in a row, or 0 if there are no rows."""
    return max(Counter(map(len, rows)).most_common(1), default=[0])[0]


def _lacks_a_name(header: list[str], body: list[list[str]]) -> bool:
    """Tell whether every row has just one cell more than the header, and uses it."""
    rows = [row for row in body if row]
    is_wider = all(len(row) == len(header) + 1 for row in rows)
    return bool(header) and is_wider and any(row[-1] for row in rows)


def _with_row_name(path: Path, header: list[str], options: ReadOptions) -> list[str]:
    """Complete a header that is one name short. Raise unless the mapping names every column."""
    names = [_ROW_NAME, *header]
    if len(options.columns) == len(names):
        return names
    raise SettingNeededError(
        path,
        f"has a header that is one field short: it has {len(header)}, and the rows have "
        f"{len(names)}. Name every column in the mapping. If the first holds row names, as R "
        f"writes them, that is `columns: [{', '.join(names)}]`",
        {"columns": names},
    )


def _is_rule(line: str) -> bool:
    return "--" in line and bool(_RULE.fullmatch(line))


def _has_no_quoting(lines: list[str], separator: str, has_rule: bool, options: ReadOptions) -> bool:
    """Tell whether the text comes from a program that does not quote, unless it is told to."""
    is_dump = options.escape == "backslash" and separator == "\t"
    if options.quote is not None or not (has_rule or is_dump):
        return False
    rows = [line for line in lines if separator in line and not _is_rule(line)]
    quoted = sum(line.startswith('"') or f'{separator}"' in line for line in rows)
    return quoted <= len(rows) / 2


def _comment_prefix(title: list[str]) -> str:
    """Return what comments start with. A value may start with `#`, but hardly with `# `."""
    comments = [line for line in title if line.startswith("#")]
    return "#" if comments and not any(line.startswith("# ") for line in comments) else "# "

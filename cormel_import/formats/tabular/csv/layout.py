"""Work out from a text table's first lines how it is laid out: header, separator and padding."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_text
from cormel_import.formats.tabular import chunks as pieces
from cormel_import.formats.tabular.chunks import Reading, SettingNeededError
from cormel_import.formats.tabular.csv.row_scanner import Dialect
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
    """`skipped` counts the lines before the first row."""

    dialect: Dialect
    names: list[str]
    skipped: int
    notices: tuple[str, ...]


def find_layout(path: Path, reading: Reading) -> Layout:
    """Read the start of a file, and decide what the mapping has not said about it."""
    with open_text(path, reading.encoding) as stream:
        lines = iter(partial(stream.readline, pieces.MAX_ROW_BYTES), "")
        skip = sum(1 for _ in islice(lines, reading.skip or 0))
        head = first_lines(lines)
    if reading.comment:
        head = ["\n" if line.startswith(reading.comment) else line for line in head]
    quote = '"' if reading.quote is None else reading.quote
    sample = sniff(head, reading.header_score, reading.separator or SEPARATORS, quote)
    if not any(map(filled_width, sample.rows)) and (reading.header or not reading.columns):
        raise BadFileError(path, "is empty")
    if "\0" in "".join(head[:1]):
        raise BadFileError(path, "is not a table of text. If it has another format, name that")
    first = _first_row(sample, reading)
    start = sample.lines_before(first)
    end = sample.line_ends[first] if reading.header else 0
    first_line = "".join(head[start : start + 1])
    has_rule = reading.header and _is_rule("".join(head[end : end + 1]))
    body = [row for row in sample.rows[first + reading.header + has_rule :] if row]
    usual = _usual_width(body)
    header = sample.rows[first] if reading.header else [""] * usual
    if reading.header and _lacks_a_name(header, body):
        header = _with_row_name(path, header, reading)
    names = pieces.column_names(path, header, reading)
    # Some programs end each row with a separator.
    is_closed = usual == len(names) + 1 and all(not row[-1] for row in body if len(row) == usual)
    required = filled_width(header) if reading.header and not reading.columns else len(names)
    separators = first_line.count(sample.separator)
    dialect = Dialect(
        sample.separator,
        "" if _has_no_quoting(head[start:], sample.separator, has_rule, reading) else quote,
        width=len(names),
        required=0 if reading.short_rows == "accept" else required,
        allowed=max(len(names) + is_closed, len(header) * reading.header),
        has_spaces=has_rule or 0 < separators == first_line.count(f"{sample.separator} "),
        is_padded=has_rule or 0 < separators == first_line.count(f" {sample.separator}"),
        has_rules=has_rule,
        has_escapes=reading.escape == "backslash",
        header=tuple(sample.rows[first]) if reading.header else (),
        comment=_comment_prefix(head[:start]) if reading.comment is None else reading.comment,
    )
    if not reading.header:
        return Layout(dialect, names, skip, ())
    title = [row for row in sample.rows[:first] if not _is_rule("".join(row))]
    return Layout(dialect, names, skip + end, pieces.title_notice(path, title, skip + start + 1))


def _first_row(sample: Sample, reading: Reading) -> int:
    """Return the number of the header in the sample or, without one, of the first row."""
    rows = sample.rows
    if not reading.header or reading.skip is not None:
        return next((n for n, row in enumerate(rows) if filled_width(row)), 0)
    first = find_header(rows, reading.header_score)
    # R leaves the column of row names out of its header, and numbers its rows from 1.
    if first and not sample.score and _lacks_a_name(rows[first - 1], rows[first:]):
        names = {pieces.folded(name) for name in reading.columns}
        is_named = names.issuperset(map(pieces.folded, rows[first - 1]))
        if is_named or any(re.fullmatch(r"-?[0-9.]+", cell) for cell in rows[first]):
            return first - 1
    return first


def _usual_width(rows: list[list[str]]) -> int:
    return max(Counter(map(len, rows)).most_common(1), default=[0])[0]


def _lacks_a_name(header: list[str], body: list[list[str]]) -> bool:
    """Tell whether every row has just one cell more than the header, and uses it."""
    rows = [row for row in body if row]
    is_wider = all(len(row) == len(header) + 1 for row in rows)
    return bool(header) and is_wider and any(row[-1] for row in rows)


def _with_row_name(path: Path, header: list[str], reading: Reading) -> list[str]:
    names = [_ROW_NAME, *header]
    if len(reading.columns) == len(names):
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


def _has_no_quoting(lines: list[str], separator: str, has_rule: bool, reading: Reading) -> bool:
    """Tell whether the text comes from a program that does not quote, unless it is told to."""
    is_dump = reading.escape == "backslash" and separator == "\t"
    if reading.quote is not None or not (has_rule or is_dump):
        return False
    rows = [line for line in lines if separator in line and not _is_rule(line)]
    quoted = sum(line.startswith('"') or f'{separator}"' in line for line in rows)
    return quoted <= len(rows) / 2


def _comment_prefix(title: list[str]) -> str:
    """Return what comments start with. A value may start with `#`, but hardly with `# `."""
    comments = [line for line in title if line.startswith("#")]
    return "#" if comments and not any(line.startswith("# ") for line in comments) else "# "

"""Split a Cypher script into its statements. This module does not import the driver."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = r"//[^\r\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED = r"""'(?>(?:[^'\\]|\\.)*)'?|"(?>(?:[^"\\]|\\.)*)"?|`[^`]*`?"""
# An open quote or comment runs to the end, and Neo4j then says what is wrong with it.
_STATEMENT = re.compile(
    rf"(?>(?:\s|;|{_COMMENT})*)((?>(?:{_COMMENT}|{_QUOTED}|[^;])+))?", re.DOTALL
)
_LINE_END = re.compile(r"\r\n?|\n")


class Statement(NamedTuple):
    """Represents a statement, and the number of the line on which it starts."""

    cypher: str
    line: int


def split_statements(script: str) -> Iterator[Statement]:
    """Yield the script's statements. A semicolon ends one, unless it is quoted or in a comment."""
    line = 1
    counted_up_to = 0
    for match in _STATEMENT.finditer(script):
        if match[1]:
            line += len(_LINE_END.findall(script, counted_up_to, match.start(1)))
            counted_up_to = match.start(1)
            yield Statement(match[1], line)

"""Split a script of Cypher into its statements. This module needs no driver."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = r"//[^\r\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|`[^`]*`?"""
# An open quote or comment runs to the end, and Neo4j then says what is wrong with it.
_STATEMENT = re.compile(rf"(?:\s|;|{_COMMENT})*+((?:{_COMMENT}|{_QUOTED}|[^;])++)?", re.DOTALL)
_LINE_END = re.compile(r"\r\n?|\n")


class Statement(NamedTuple):
    cypher: str
    line: int


def statements(script: str) -> Iterator[Statement]:
    """A semicolon ends one, unless it is quoted or in a comment."""
    line, counted = 1, 0
    for found in _STATEMENT.finditer(script):
        if found[1]:
            line += len(_LINE_END.findall(script, counted, found.start(1)))
            counted = found.start(1)
            yield Statement(found[1], line)

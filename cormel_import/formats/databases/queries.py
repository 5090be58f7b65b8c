"""Represent a user's query, whose parameters are sent to the database apart from its text."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cormel_import.formats.databases.urls import DatabaseError
from cormel_import.formats.text.placeholders import PLACEHOLDER, replace_in_sql

_FINAL_SEMICOLON = re.compile(r""";(?:\s|;|--[^\n'"]*+|/\*[^'"]*?\*/)*$""")
# SQL has no such literal with a parameter in it, but it has a cast that means the same.
_TYPED_LITERAL = re.compile(r"\b(DATE|TIME|TIMESTAMP)\s+('\$\{\w+\}')", re.IGNORECASE)


class Argument(NamedTuple):
    """Holds the value for one placeholder, and whether the query has quotes around that."""

    text: str
    is_quoted: bool


@dataclass(frozen=True)
class Query:
    """Holds a query with placeholders such as `${day}`, and the mapping's parameters."""

    text: str
    parameters: Mapping[str, str] = field(default_factory=dict)

    def as_subquery(
        self, marker: Callable[[int], str], has_mysql_syntax: bool = False
    ) -> tuple[str, list[Argument]]:
        """Return the query in brackets, and the value for each of its placeholders in turn.

        `marker` gives the SQL that takes the place of a placeholder, by its number from 1.
        """
        values = []

        def bind(name: str, is_quoted: bool = False) -> str:
            if name not in self.parameters:
                raise DatabaseError(
                    f"Its query has ${{{name}}}, which `parameters` does not declare"
                )
            values.append(Argument(self.parameters[name], is_quoted))
            return marker(len(values))

        def bind_quoted(quoted: str) -> str:
            if quoted.startswith("'") and (whole := PLACEHOLDER.fullmatch(quoted[1:-1])):
                return bind(whole[1], is_quoted=True)
            if not self.parameters.keys() & set(PLACEHOLDER.findall(quoted)):
                return quoted
            raise DatabaseError(
                f"Its query has a parameter within {quoted}. A parameter is sent as a whole value: "
                "join it to other text with CONCAT"
            )

        def as_cast(literal: re.Match[str]) -> str:
            is_datetime = has_mysql_syntax and literal[1].upper() == "TIMESTAMP"
            return f"CAST({literal[2]} AS {'DATETIME' if is_datetime else literal[1]})"

        sql = _TYPED_LITERAL.sub(as_cast, _FINAL_SEMICOLON.sub("", self.text))
        sql = replace_in_sql(sql, bind, bind_quoted, has_mysql_syntax)
        # The line break ends any comment.
        return f"({sql}\n)", values

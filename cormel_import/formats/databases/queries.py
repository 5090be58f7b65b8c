"""Represent a user's query, whose parameters are sent to the database apart from its text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from cormel_import.formats.databases.urls import DatabaseError
from cormel_import.formats.text.placeholders import PLACEHOLDER, replace_in_sql


@dataclass(frozen=True)
class Query:
    """Holds a query with placeholders such as `${day}`, and the mapping's parameters."""

    text: str
    parameters: Mapping[str, str] = field(default_factory=dict)

    def as_subquery(
        self, marker: Callable[[int], str], has_mysql_syntax: bool = False
    ) -> tuple[str, list[str]]:
        """Return the query in brackets, and the value for each of its placeholders in turn.

        `marker` gives the SQL that takes the place of a placeholder, by its number from 1.
        """
        values = []

        def bind(name: str) -> str:
            if name not in self.parameters:
                raise DatabaseError(
                    f"Its query has ${{{name}}}, which `parameters` does not declare"
                )
            values.append(self.parameters[name])
            return marker(len(values))

        def bind_quoted(quoted: str) -> str:
            if quoted.startswith("'") and (whole := PLACEHOLDER.fullmatch(quoted[1:-1])):
                return bind(whole[1])
            if not self.parameters.keys() & set(PLACEHOLDER.findall(quoted)):
                return quoted
            raise DatabaseError(
                f"Its query has a parameter within {quoted}. A parameter is sent as a whole value: "
                "join it to other text with CONCAT"
            )

        sql = replace_in_sql(self.text.rstrip("; \t\r\n"), bind, bind_quoted, has_mysql_syntax)
        # The line break ends any comment.
        return f"({sql}\n)", values

"""Give a mapping's parameters their values, and put those in place of placeholders like `${day}`.

In an expression, a value becomes an SQL literal. A source's query keeps its placeholders, since the
database gets their values apart from its text. Anywhere else, a value is inserted as it is.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.formats.text.placeholders import PLACEHOLDER, replace_in_sql
from cormel_import.sources.tables.mapping.document import convert_scalar
from cormel_import.sources.tables.mapping.errors import Location, MappingError, suggest_name

# A dictionary, or texts of the form NAME=VALUE.
ParameterValues = Mapping[str, Any] | Sequence[str]

_NO_DEFAULT = (None, "", "null", "~")
_EXPRESSION_KEYS = ("where", "id", "properties", "start", "end")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def apply_parameters(data: Any, given: ParameterValues) -> Any:
    """Return a mapping's data with every placeholder filled, and the values under `parameters`."""
    declared = data.get("parameters", {}) if isinstance(data, dict) else None
    if not isinstance(declared, dict) or any(isinstance(v, dict | list) for v in declared.values()):
        # The check of the mapping's structure will say what is wrong.
        return data
    values = _choose_values(declared, _as_dictionary(given))
    return _fill(data, (), values) | {"parameters": values} if values else data


def _as_dictionary(given: ParameterValues) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {name: str(value) for name, value in given.items() if value is not None}
    values = {}
    for setting in given:
        name, equals_sign, value = setting.partition("=")
        if not equals_sign:
            raise CormelError(f"--set takes NAME=VALUE, not {setting}.")
        if name in values:
            raise CormelError(f"--set gives {name} twice.")
        values[name] = value
    return values


def _choose_values(declared: dict[str, Any], given: dict[str, str]) -> dict[str, str]:
    for name, value in given.items():
        if name not in declared:
            hint = suggest_name(name, declared) if declared else "Declare it under `parameters`."
            raise MappingError(("parameters",), f"there is no parameter {name} to set. {hint}")
        # An unset shell variable gives this, and a path with it may match every day's files.
        if not value:
            raise MappingError(("parameters", name), f"{name} is set to nothing")
    for name, default in declared.items():
        if default in _NO_DEFAULT and name not in given:
            raise MappingError(
                ("parameters", name), f"{name} has no value. Pass --set {name}=VALUE"
            )
    return {name: str(default) for name, default in declared.items()} | given


def _fill(part: Any, location: Location, values: dict[str, str]) -> Any:
    if isinstance(part, dict):
        return {key: _fill(item, (*location, key), values) for key, item in part.items()}
    if isinstance(part, list):
        return [_fill(item, (*location, index), values) for index, item in enumerate(part)]
    is_query = location[:1] == ("sources",) and location[2:] == ("query",)
    if not isinstance(part, str) or "${" not in part or is_query or location[0] == "parameters":
        return part

    def value_of(name: str) -> str:
        if name not in values:
            if location[0] == "databases":
                # The name may be a part of a password.
                raise MappingError(location, "this URL has a parameter that is not declared")
            hint = suggest_name(name, values)
            raise MappingError(location, f"no parameter is called {name}. {hint}")
        return values[name]

    def as_literal(name: str) -> str:
        value = value_of(name)
        return f"({value})" if _NUMBER.fullmatch(value) else fill_quoted(f"'${{{name}}}'")

    def fill_quoted(quoted: str) -> str:
        mark = quoted[-1]
        return PLACEHOLDER.sub(lambda match: value_of(match[1]).replace(mark, 2 * mark), quoted)

    if _is_expression(location):
        return replace_in_sql(part, as_literal, fill_quoted)
    return convert_scalar(PLACEHOLDER.sub(lambda match: value_of(match[1]), part), location)


def _is_expression(location: Location) -> bool:
    if location[0] not in ("nodes", "relationships") or len(location) < 3:
        return False
    if location[2] == "properties" and isinstance(location[-1], int) and len(location) == 4:
        # This is a list of the names of columns.
        return False
    gives_label_or_type = len(location) > 3 and location[-1] == "from"
    return location[2] in _EXPRESSION_KEYS or gives_label_or_type

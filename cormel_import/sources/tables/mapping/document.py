"""Read a mapping file as plain data, and validate that against the mapping's JSON Schema.

The line of every part is remembered, so that a later `MappingError` can be reported with its line.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft7Validator, ValidationError

from cormel_import.errors import BadFileError, CormelError
from cormel_import.sources.tables.mapping.errors import Location, MappingError, suggest_name

MAX_MAPPING_BYTES = 4 << 20
# YAML's aliases let a small file expand without bound, so the parsed data has limits too.
MAX_PARTS = 200_000
MAX_DEPTH = 12

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER_OPTIONS = ("skip", "first_row", "min_rows")
_MAX_INTEGER_DIGITS = 18
_MERGE_KEY = "<<"


@dataclass(frozen=True)
class Document:
    """Represents a mapping as plain data. `path` is None for one that was given as Python data."""

    data: Any
    path: Path | None = None
    lines: dict[Location, int] = field(default_factory=dict)

    def locate_error(self, error: MappingError) -> CormelError:
        """Return the error for the user, which starts with the file and the line."""
        full_stop = "" if error.message.endswith(("?", ".")) else "."
        return CormelError(f"{self._describe(error.location)}: {error.message}{full_stop}")

    def _describe(self, location: Location) -> str:
        """Name a location by its line, or by that of the nearest enclosing part that has one."""
        if self.path is None:
            return "The mapping" + "".join(f"[{step!r}]" for step in location)
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.path}, line {self.lines[location] if location else 1}"


def schema_text() -> str:
    """Return the JSON Schema of a mapping."""
    return (files(__package__) / "mapping.schema.json").read_text("utf-8")


def read_document(path: Path) -> Document:
    """Read a YAML mapping. Scalars stay text, so that `no`, `007` and `NULL` are not changed."""
    root = _parse_yaml(path)
    lines: dict[Location, int] = {}
    try:
        return Document(_to_plain_data(root, (), lines), path, lines)
    except MappingError as error:
        raise Document(None, path, lines).locate_error(error) from None


def one_or_list(names: Sequence[str]) -> str | list[str]:
    """Return names in the form that a mapping gives them, where a lone one needs no list."""
    return names[0] if len(names) == 1 else list(names)


def validate_structure(data: Any) -> None:
    """Raise a `MappingError` for the most helpful way in which data breaks the JSON Schema."""
    validator = Draft7Validator(json.loads(schema_text()))
    violations = [_most_specific(violation) for violation in validator.iter_errors(data)]
    if violations:
        raise _explain(min(violations, key=_unknown_keys_first))


def _parse_yaml(path: Path) -> yaml.Node:
    if not path.is_file() and not path.is_fifo():
        raise BadFileError(
            path, "is a folder, not a mapping" if path.is_dir() else "does not exist"
        )
    with path.open("rb") as stream:
        content = stream.read(MAX_MAPPING_BYTES + 1)
    if len(content) > MAX_MAPPING_BYTES:
        raise BadFileError(
            path, f"is over the limit of {MAX_MAPPING_BYTES >> 20} MiB for a mapping"
        )
    try:
        root: yaml.Node | None = yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        marks = (mark for mark in (error.context_mark, error.problem_mark) if mark)
        lines = dict.fromkeys(str(mark.line + 1) for mark in marks)
        raise CormelError(
            f"{path}, line {' to '.join(lines)}: this is not valid YAML: {error.problem}. Indent "
            "with spaces, and put quotes around a value that has a colon, a comma or a bracket."
        ) from None
    except yaml.reader.ReaderError as error:
        raise BadFileError(path, f"is not UTF-8 text at byte {error.position:,}") from None
    except RecursionError:
        raise BadFileError(path, f"nests deeper than the limit of {MAX_DEPTH}") from None
    if root is None:
        raise BadFileError(path, "is empty")
    return root


def _to_plain_data(node: yaml.Node, location: Location, lines: dict[Location, int]) -> Any:
    """Convert a YAML node to lists, dictionaries and scalars, and add its parts to `lines`."""
    lines.setdefault(location, node.start_mark.line + 1)
    if len(lines) > MAX_PARTS or len(location) > MAX_DEPTH:
        raise MappingError(
            location, f"a mapping may have {MAX_PARTS:,} parts, nested {MAX_DEPTH} deep"
        )
    if isinstance(node, yaml.SequenceNode):
        return [
            _to_plain_data(item, (*location, index), lines) for index, item in enumerate(node.value)
        ]
    if isinstance(node, yaml.ScalarNode):
        return convert_scalar(node.value, location)
    members: dict[str, Any] = {}
    for key, value in node.value:
        name = key.value if isinstance(key, yaml.ScalarNode) else "{...}"
        member_location = (*location, name)
        lines[member_location] = key.start_mark.line + 1
        if name in members:
            raise MappingError(member_location, f"{name} is given twice")
        members[name] = _to_plain_data(value, member_location, lines)
    if isinstance(members.get(_MERGE_KEY), dict):
        inherited = members.pop(_MERGE_KEY)
        return inherited | members
    return members


def convert_scalar(text: str, location: Location) -> Any:
    """Return a scalar as text, except at the few keys that take a number or a boolean."""
    if re.search("[\ud800-\udfff]", text):
        raise MappingError(location, "this has half a character. Type the character itself")
    source_option = location[2] if len(location) == 3 and location[0] == "sources" else None
    takes_integer = location == ("version",) or source_option in _INTEGER_OPTIONS
    if takes_integer and text.isdecimal() and len(text) <= _MAX_INTEGER_DIGITS:
        return int(text)
    return _BOOLEANS.get(text.lower(), text) if source_option == "header" else text


def _unknown_keys_first(violation: ValidationError) -> bool:
    """Return a sort key for violations. An unknown key is usually why a needed one is missing."""
    return violation.validator != "additionalProperties"


def _most_specific(violation: ValidationError) -> ValidationError:
    """Where the schema allows several forms, return what is wrong with the one that was meant."""
    alternatives = map(_most_specific, violation.context or ())
    # An alternative that fails only by the value's own type is not the one that was meant.
    intended = [
        alternative
        for alternative in alternatives
        if alternative.absolute_path != violation.absolute_path
        or alternative.validator not in ("type", "anyOf")
    ]
    return min(intended, key=_unknown_keys_first, default=violation)


def _explain(violation: Any) -> MappingError:
    """Put a violation of the JSON Schema in the user's terms."""
    location = tuple(violation.absolute_path)
    value = violation.instance
    schema = violation.schema
    if location[:1] == ("databases",):
        # YAML may have cut a password in two, so nothing of this part is quoted.
        return MappingError(
            location[:1],
            "`databases` must give each name a URL or {env: VARIABLE}. Put quotes around a URL",
        )
    name = next((f"`{step}`" for step in reversed(location) if isinstance(step, str)), "the file")
    if violation.validator == "additionalProperties":
        unknown = next(key for key in value if key not in schema["properties"])
        hint = suggest_name(str(unknown), schema["properties"])
        if value[unknown] == "":
            hint = "If it is the rest of a value with a comma, put quotes around that value."
        return MappingError((*location, unknown), f"{unknown} means nothing here. {hint}")
    if violation.validator == "required":
        missing = next(key for key in schema["required"] if key not in value)
        return MappingError(location, f"`{missing}` is missing")
    if violation.validator == "enum":
        hint = suggest_name(str(value), schema["enum"])
        return MappingError(location, f"{name} cannot be {value}. {hint}")
    if value == "":
        return MappingError(
            location, f"{name} has no value. If a comma cut one in two, put quotes around it"
        )
    return MappingError(location, f"{name} must be {schema.get('title', 'text')}")

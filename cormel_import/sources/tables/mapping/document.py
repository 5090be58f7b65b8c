"""A mapping as plain data that fits its JSON Schema, and mistakes in it told by their line."""

import json
import re
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft7Validator, ValidationError

from cormel_import.errors import BadFileError, CormelError
from cormel_import.sources.tables.mapping.errors import At, Mistake, nearest

MAX_MAPPING_BYTES, MAX_PARTS, MAX_DEPTH = 4 << 20, 200_000, 12
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Document:
    """`path` is None for a mapping that was given as Python data."""

    data: Any
    path: Path | None = None
    lines: dict[At, int] = field(default_factory=dict)

    def place(self, at: At) -> str:
        if self.path is None:
            return "The mapping" + "".join(f"[{step!r}]" for step in at)
        line = next((self.lines[at[:n]] for n in range(len(at), 0, -1) if at[:n] in self.lines), 1)
        return f"{self.path}, line {line}"

    def error(self, mistake: Mistake) -> CormelError:
        ending = "" if mistake.message.endswith(("?", ".")) else "."
        return CormelError(f"{self.place(mistake.at)}: {mistake.message}{ending}")


def schema_text() -> str:
    return (files(__package__) / "mapping.schema.json").read_text("utf-8")


def read_document(path: Path) -> Document:
    """Every single value is text, so that `no`, `007` and `NULL` stay what they are."""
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
        root = yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        marks = (mark for mark in (error.context_mark, error.problem_mark) if mark)
        lines = " to ".join(map(str, dict.fromkeys(mark.line + 1 for mark in marks)))
        raise CormelError(
            f"{path}, line {lines}: this is not valid YAML: {error.problem}. Indent with spaces, "
            "and put quotes around a value that has a colon, a comma or a bracket."
        ) from None
    except yaml.reader.ReaderError as error:
        raise BadFileError(path, f"is not UTF-8 text at byte {error.position:,}") from None
    except RecursionError:
        raise BadFileError(path, f"nests deeper than the limit of {MAX_DEPTH}") from None
    if root is None:
        raise BadFileError(path, "is empty")
    document = Document(None, path)
    try:
        return Document(_plain(root, (), document.lines), path, document.lines)
    except Mistake as mistake:
        raise document.error(mistake) from None


def check_form(data: Any) -> None:
    errors = Draft7Validator(json.loads(schema_text())).iter_errors(data)
    # An unknown key is usually why a needed one is missing.
    mistakes = sorted(
        map(_most_telling, errors), key=lambda e: e.validator != "additionalProperties"
    )
    if mistakes:
        raise _mistake(mistakes[0])


def _plain(node: yaml.Node, at: At, lines: dict[At, int]) -> Any:
    lines.setdefault(at, node.start_mark.line + 1)
    if len(lines) > MAX_PARTS or len(at) > MAX_DEPTH:
        raise Mistake(at, f"a mapping may have {MAX_PARTS:,} parts, nested {MAX_DEPTH} deep")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*at, n), lines) for n, item in enumerate(node.value)]
    if isinstance(node, yaml.ScalarNode):
        return _scalar(node.value, at)
    found: dict[str, Any] = {}
    for key, value in node.value:
        name = key.value if isinstance(key, yaml.ScalarNode) else "{...}"
        lines[*at, name] = key.start_mark.line + 1
        if name in found:
            raise Mistake((*at, name), f"{name} is given twice")
        found[name] = _plain(value, (*at, name), lines)
    return found.pop("<<") | found if isinstance(found.get("<<"), dict) else found


def _scalar(text: str, at: At) -> Any:
    if re.search("[\ud800-\udfff]", text):
        raise Mistake(at, "this has half a character. Type the character itself")
    option = at[2] if len(at) == 3 and at[0] == "sources" else None
    if (
        (at == ("version",) or option in ("skip", "first_row"))
        and text.isdecimal()
        and len(text) < 19
    ):
        return int(text)
    return _SWITCHES.get(text.lower(), text) if option == "header" else text


def _most_telling(error: ValidationError) -> ValidationError:
    """Where several forms are allowed, what is wrong with the one that was meant."""
    inner = [_most_telling(own) for own in error.context or ()]
    meant = [
        own
        for own in inner
        if own.absolute_path != error.absolute_path or own.validator not in ("type", "anyOf")
    ]
    return min(meant, key=lambda own: own.validator != "additionalProperties", default=error)


def _mistake(error: Any) -> Mistake:
    at, given, schema = tuple(error.absolute_path), error.instance, error.schema
    name = next((f"`{step}`" for step in reversed(at) if isinstance(step, str)), "the file")
    if error.validator == "additionalProperties":
        unknown = next(key for key in given if key not in schema["properties"])
        hint = nearest(str(unknown), schema["properties"])
        if given[unknown] == "":
            hint = "If it is the rest of a value with a comma, put quotes around that value."
        return Mistake((*at, unknown), f"{unknown} means nothing here. {hint}")
    if error.validator == "required":
        return Mistake(
            at, f"`{next(key for key in schema['required'] if key not in given)}` is missing"
        )
    if error.validator == "enum":
        return Mistake(at, f"{name} cannot be {given}. {nearest(str(given), schema['enum'])}")
    if given == "":
        return Mistake(at, f"{name} has no value. If a comma cut one in two, put quotes around it")
    return Mistake(at, f"{name} must be {schema.get('title', 'text')}")

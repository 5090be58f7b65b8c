"""Check an argument against the type that its option declares, and bring it into one form.

A lone string becomes a list of one, and an iterator becomes a list, so that a command can go
through a sequence more than once.
"""

import datetime
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from cormel_import.errors import CormelError

_DESCRIPTIONS: dict[Any, str] = {
    bool: "True or False",
    int: "a whole number",
    float: "a fraction",
    str: "text",
    os.PathLike: "a path",
    Iterable: "several paths",
    Sequence: "text, or several texts",
    Mapping: "a dictionary",
}


def validate_value(
    value: object,
    declared_type: Any,
    label: str,
    minimum: int | None = None,
    synonyms: Mapping[str, str] | None = None,
) -> Any:
    """Return the value in the form of its declared type, or raise an error that has `label`."""
    members = union_members(declared_type)
    if get_origin(members[0]) is Literal:
        return _validate_choice(value, get_args(members[0]), synonyms or {}, label)
    classes = [get_origin(member) or member for member in members]
    for expected in classes:
        if _is_instance(value, expected):
            return _normalise(value, expected, label, minimum)
    if os.PathLike in classes:
        # "A path" says it all, although a path may be a string.
        classes.remove(str)
    descriptions = [_DESCRIPTIONS.get(expected, f"a {expected.__name__}") for expected in classes]
    raise CormelError(f"{label} must be {' or '.join(descriptions)}, not {_describe(value)}.")


def union_members(declared_type: Any) -> list[Any]:
    """Return the alternatives of a type, without None."""
    is_union = get_origin(declared_type) in (Union, UnionType)
    members = get_args(declared_type) if is_union else (declared_type,)
    return [member for member in members if member is not NoneType]


def _validate_choice(
    value: object, choices: Sequence[str], synonyms: Mapping[str, str], label: str
) -> str:
    """Return the choice that the value names, in any letter case."""
    word = value.lower() if isinstance(value, str) else ""
    word = synonyms.get(word, word)
    if word not in choices:
        listed = f"{', '.join(choices[:-1])} or {choices[-1]}" if choices[1:] else choices[0]
        raise CormelError(f"{label} must be {listed}, not {value!r:.60}.")
    return word


def _is_instance(value: Any, expected: Any) -> bool:
    if expected is bool:
        # NumPy's booleans are no subclass of Python's, and 0 and 1 cannot be misread.
        return type(value).__name__ in ("bool", "bool_", "int") and value in (0, 1)
    if expected is int:
        return hasattr(value, "__index__") and not isinstance(value, bool)
    if expected in (Iterable, Sequence):
        return isinstance(value, Iterable) and not isinstance(value, Mapping | bytes | bytearray)
    if expected is datetime.date:
        return isinstance(value, datetime.date) and not isinstance(value, datetime.datetime)
    if expected is datetime.datetime:
        return isinstance(value, datetime.date)
    return isinstance(value, expected)


def _normalise(value: Any, expected: Any, label: str, minimum: int | None) -> Any:
    if expected is bool:
        return bool(value)
    if expected is int:
        number = operator.index(value)
        if minimum is not None and number < minimum:
            raise CormelError(f"{label} must be at least {minimum}, not {number}.")
        return number
    if expected in (Iterable, Sequence):
        return _as_list(value, holds_paths=expected is Iterable, label=label)
    # An unset shell variable gives this, and it would be read as the default or as this folder.
    if expected is str and not value:
        raise CormelError(f"{label} is empty.")
    return value


def _as_list(value: Any, holds_paths: bool, label: str) -> list[Any]:
    item_type = str | os.PathLike if holds_paths else str
    items = [value] if isinstance(value, str) else value
    items = [validate_value(item, item_type, f"Each item of {label}") for item in items]
    # A pattern that matches no file would otherwise be taken for an option that is not given.
    if holds_paths and isinstance(value, Iterator) and not items:
        raise CormelError(f"{label} is empty: its iterator gave no path.")
    # A set has no order of its own, and a run must not depend on chance.
    return sorted(items, key=str) if isinstance(value, set | frozenset) else items


def _describe(value: object) -> str:
    if value is None:
        return "None"
    type_name = type(value).__name__
    if isinstance(value, str | int | float):
        return f"the {type_name} {value!r:.60}"
    return f"a {type_name}"

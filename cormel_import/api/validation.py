"""Check an argument against the type that its option declares, and bring it into one form.

A lone string becomes a list of one, and an iterator a list, so that a command can go through a
sequence more than once. This module imports no heavy library.
"""

import datetime
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from cormel_import.errors import CormelError

_DESCRIPTIONS: dict[Any, str] = {
    bool: "True or False",
    int: "a whole number",
    str: "text",
    os.PathLike: "a path",
    Iterable: "several paths",
    Sequence: "text, or several texts",
    Mapping: "a dictionary",
    dict: "a dictionary",
}


def checked(value: object, declared: Any, name: str, least: int | None = None) -> Any:
    """Return `value` in the form of the `declared` type, or raise an error that has its `name`."""
    is_union = get_origin(declared) in (Union, UnionType)
    members = get_args(declared) if is_union else (declared,)
    kinds = [get_origin(member) or member for member in members if member is not NoneType]
    for kind in kinds:
        if _fits(value, kind):
            return _converted(value, kind, name, least)
    if os.PathLike in kinds:
        kinds.remove(str)
    expected = " or ".join(_DESCRIPTIONS.get(kind, f"a {kind.__name__}") for kind in kinds)
    raise CormelError(f"{name} must be {expected}, not {_described(value)}.")


def _fits(value: Any, kind: Any) -> bool:
    if kind is bool:
        # NumPy's booleans are no subclass of Python's, and 0 and 1 cannot be misread.
        return type(value).__name__ in ("bool", "bool_", "int") and value in (0, 1)
    if kind is int:
        return hasattr(value, "__index__") and not isinstance(value, bool)
    if kind in (Iterable, Sequence):
        return isinstance(value, Iterable) and not isinstance(value, Mapping | bytes | bytearray)
    if kind is datetime.date:
        return isinstance(value, datetime.date) and not isinstance(value, datetime.datetime)
    if kind is datetime.datetime:
        return isinstance(value, datetime.date)
    return isinstance(value, Mapping if kind is dict else kind)


def _converted(value: Any, kind: Any, name: str, least: int | None) -> Any:
    if kind is bool:
        return bool(value)
    if kind is int:
        number = operator.index(value)
        if least is not None and number < least:
            raise CormelError(f"{name} must be at least {least}, not {number}.")
        return number
    if kind in (Iterable, Sequence):
        items = [value] if isinstance(value, str) else value
        item_type = str if kind is Sequence else str | os.PathLike
        items = [checked(item, item_type, f"Each item of {name}") for item in items]
        # A pattern that matches no file would otherwise be taken for an option that is not given.
        if kind is Iterable and isinstance(value, Iterator) and not items:
            raise CormelError(f"{name} is empty: its iterator gave no path.")
        # A set has no order of its own, and a run must not depend on chance.
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    # An unset shell variable gives this, and it would be read as the default or as this folder.
    if kind is str and not value:
        raise CormelError(f"{name} is empty.")
    return dict(value) if kind is dict else value


def _described(value: object) -> str:
    if value is None:
        return "None"
    kind = type(value).__name__
    return f"the {kind} {value!r:.60}" if isinstance(value, str | int | float) else f"a {kind}"

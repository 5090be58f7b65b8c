"""Define the base class of options, and the annotation that describes one option."""

import os
from collections.abc import Collection, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from inspect import get_annotations
from pathlib import Path
from typing import Annotated, Any, Literal, Self, dataclass_transform, get_args, get_origin

from cormel_import.errors import CormelError
from cormel_import.files.extensions import check_file_extension
from cormel_import.files.s3.urls import url_scheme
from cormel_import.options.validation import union_members, validate_value


@dataclass(frozen=True)
class Option:
    """Describes a field of an options class, as in `Annotated[int, Option("--seed S", ...)]`."""

    # How the command line spells it: `--flag VALUE`, `--flag`, or `VALUE` for an argument.
    # None means that only Python callers have it.
    usage: str | None
    help: str
    minimum: int | None = None
    # At least one of these options must be set too, unless the command lacks any of them.
    needs: tuple[str, ...] = ()
    # The allowed extensions of an output file. If there are none, any is allowed.
    extensions: tuple[str, ...] = ()
    # Other words, in lower case, for the values of a Literal.
    synonyms: Mapping[str, str] = field(default_factory=dict)
    # What the option names, if that is input and so may be in S3. Any other path must be local.
    reads: Literal["file", "paths", "paths or databases"] | None = None


def split_annotation(declaration: Field[Any]) -> tuple[Any, Option]:
    """Return the type and the description of a field of an options class."""
    assert get_origin(declaration.type) is Annotated
    value_type, option = get_args(declaration.type)
    return value_type, option


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Options:
    """Serves as the base of every options class. Each subclass becomes a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def declarations(cls) -> dict[str, Field[Any]]:
        """Return the dataclass field of each option, by name."""
        return {declaration.name: declaration for declaration in fields(cls)}  # type: ignore[arg-type]

    @classmethod
    def names_in_help_order(cls) -> list[str]:
        """Return the names of the class's own options, and then those of each base in turn."""
        classes = [base for base in cls.__mro__ if issubclass(base, Options)]
        return list(dict.fromkeys(name for base in classes for name in get_annotations(base)))

    @classmethod
    def flag(cls, name: str) -> str:
        """Return the word by which a command-line user knows an option, such as `--dcx-id`."""
        _, option = split_annotation(cls.declarations()[name])
        return option.usage.split()[0] if option.usage else name

    @classmethod
    def label(cls, name: str) -> str:
        """Return an option's name for a message, with its Python keyword if that differs."""
        flag = cls.flag(name)
        if not flag.startswith("--"):
            return name
        return flag if flag[2:].replace("-", "_") == name else f"{flag} ({name})"

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> Self:
        """Build the options from a caller's arguments, in which None stands for the default.

        Raise CormelError for a wrong value, and for an option that would have no effect.
        """
        values = {}
        for name, declaration in cls.declarations().items():
            value = arguments.get(name)
            is_required = declaration.default is MISSING and declaration.default_factory is MISSING
            equals_tuple_default = isinstance(value, tuple) and value == declaration.default
            if is_required or not (value is None or equals_tuple_default):
                value_type, option = split_annotation(declaration)
                values[name] = validate_value(
                    value, value_type, cls.label(name), option.minimum, option.synonyms
                )
        options = cls(**values)
        used = [
            name for name, value in values.items() if value is not False and not _is_empty(value)
        ]
        options.check_combination(used)
        return options

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse options that do not go together. `used` names those that the caller has set.

        A subclass with further rules extends this method.
        """
        declarations = self.declarations()
        for name in used:
            value_type, option = split_annotation(declarations[name])
            if not option.reads and _takes_path(value_type):
                _refuse_url(getattr(self, name), self.flag(name))
            applies = option.needs and all(needed in declarations for needed in option.needs)
            if applies and not any(needed in used for needed in option.needs):
                others = " or ".join(map(self.flag, option.needs))
                raise CormelError(f"{self.flag(name)} goes with {others}.")
            if option.extensions:
                check_file_extension(Path(getattr(self, name)), option.extensions, self.flag(name))


def _takes_path(value_type: Any) -> bool:
    return any(get_origin(member) is os.PathLike for member in union_members(value_type))


def _refuse_url(path: Any, flag: str) -> None:
    """Refuse a URL, which would otherwise be taken for a local folder called `s3:`."""
    if isinstance(path, str | os.PathLike) and (scheme := url_scheme(path)):
        raise CormelError(
            f"{flag} takes a local path, and no {scheme}:// URL. Only inputs can be in S3: "
            "write to a local path, and upload that afterwards."
        )


def _is_empty(value: object) -> bool:
    return isinstance(value, list) and not value

"""Make a command's arguments and options of the fields of its signature."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, fields
from inspect import Parameter, Signature, get_annotations
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from cormel_import.commands.options import Day, Moment, Shown
from cormel_import.files import PathLike, Paths

_TYPED_AS: dict[Any, Any] = {
    Paths: list[Path],
    PathLike: Path,
    Paths | Mapping[str, Any]: list[Path],
    PathLike | Mapping[str, Any]: Path,
    PathLike | None: Path,
    Day: str,
    Day | None: str,
    Moment | None: str,
    Sequence[str]: list[str],
}


def with_options(
    function: Callable[..., None], signature: type, *more: Parameter
) -> Callable[..., None]:
    """`function` as typer is to see it: with the signature's fields, and `more`, as keywords."""

    def command(**keywords: Any) -> None:
        function(**keywords)

    shown = {
        field.name: field for field in fields(signature) if hasattr(field.type, "__metadata__")
    }
    # A command's own options come first, and then each group's in the order of its bases.
    names = dict.fromkeys(name for group in signature.__mro__ for name in get_annotations(group))
    parameters = [*(_from_field(shown[name]) for name in names if name in shown), *more]
    vars(command)["__signature__"] = Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = signature.__doc__
    return command


def parameter(name: str, kind: Any, shown: Shown, default: Any = None) -> Parameter:
    settings: dict[str, Any] = {"help": shown.help, "min": shown.least}
    if shown.usage.startswith("--"):
        flag, _, value = shown.usage.partition(" ")
        how = typer.Option(flag, metavar=value or None, **settings)
    else:
        how = typer.Argument(metavar=shown.usage, **settings)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, how])


def _from_field(field: Field[Any]) -> Parameter:
    kind, shown = get_args(field.type)
    default = {MISSING: Parameter.empty, (): None}.get(field.default, field.default)
    return parameter(field.name, _TYPED_AS.get(kind, kind), shown, default)

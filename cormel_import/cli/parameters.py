"""Make a command's arguments and options of the fields of its signature."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, fields
from inspect import Parameter, Signature, get_annotations
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand

from cormel_import.api.options import AccountId, Day, Moment, Shown
from cormel_import.files import PathLike, Paths

_TYPED_AS: dict[Any, Any] = {
    # Paths stay text, because an empty one would become the working folder.
    Paths: list[str],
    PathLike: str,
    Paths | Mapping[str, Any]: list[str],
    PathLike | Mapping[str, Any]: str,
    PathLike | None: str,
    AccountId | None: str,
    Day: str,
    Day | None: str,
    Moment | None: str,
    Sequence[str]: list[str],
}


class StrictCommand(TyperCommand):
    """Refuses a second value for an option that takes one, where typer would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments as typer does, once no option is found to be repeated."""
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(order).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} takes one value, and is given {count} times.")
        return super().parse_args(ctx, args)


def with_options(
    function: Callable[..., None], signature: type, *more: Parameter
) -> Callable[..., None]:
    """Wrap `function` for typer, with the signature's fields and `more` as its keywords.

    A field that the user leaves out is passed as None. One of `more` replaces a field of its name.
    """

    def command(context: typer.Context, **keywords: Any) -> None:
        for name in shown:
            source = context.get_parameter_source(name)
            if source is None or source.name == "DEFAULT":
                keywords[name] = None
        function(**keywords)

    shown = {
        field.name: field for field in fields(signature) if hasattr(field.type, "__metadata__")
    }
    # A command's own options come first, and then each group's in the order of its bases.
    names = dict.fromkeys(name for group in signature.__mro__ for name in get_annotations(group))
    by_name = {name: _from_field(shown[name]) for name in names if name in shown}
    by_name |= {extra.name: extra for extra in more}
    context = Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)
    parameters = [context, *by_name.values()]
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

"""Generate a typer command's arguments and options from the fields of an options class."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, Field
from inspect import Parameter, Signature
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperArgument, TyperCommand

from cormel_import.options.base import Option, Options, split_annotation
from cormel_import.options.validation import union_members


class StrictCommand(TyperCommand):
    """Refuses a second value for an option that takes one, where typer would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments as typer does, once no option is found to be repeated."""
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(order).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} takes one value, and is given {count} times.")
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words of the usage line, with each argument spelt as it is declared."""
        return ["[OPTIONS]", *(str(argument.metavar) for argument in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the arguments and the options, without the Python types that typer would add."""
        arguments = [(str(argument.metavar), argument.help or "") for argument in self._arguments()]
        options = [
            parameter.get_help_record(ctx)
            for parameter in self.get_params(ctx)
            if not isinstance(parameter, TyperArgument)
        ]
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[TyperArgument]:
        return [parameter for parameter in self.params if isinstance(parameter, TyperArgument)]


def typer_callback(
    handler: Callable[..., None], options_class: type[Options], *extra: Parameter
) -> Callable[..., None]:
    """Return a function whose signature tells typer the class's options, and the `extra` ones.

    It passes the parsed values to `handler` as keywords, with None for each option that the user
    left out. An extra parameter replaces an option of the same name.
    """
    declarations = options_class.declarations()
    names = [
        name
        for name in options_class.names_in_help_order()
        if split_annotation(declarations[name])[1].usage
    ]

    def callback(context: typer.Context, **values: Any) -> None:
        for name in names:
            source = context.get_parameter_source(name)
            if source is None or source.name == "DEFAULT":
                values[name] = None
        handler(**values)

    by_name = {name: _parameter_for(declarations[name]) for name in names}
    by_name |= {parameter.name: parameter for parameter in extra}
    context = Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)
    parameters = [context, *by_name.values()]
    vars(callback)["__signature__"] = Signature(parameters)
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    callback.__doc__ = options_class.__doc__
    return callback


def typer_parameter(name: str, value_type: Any, option: Option, default: Any = None) -> Parameter:
    """Return the parameter by which typer knows one option or argument."""
    assert option.usage
    if option.usage.startswith("--"):
        flag, _, metavar = option.usage.partition(" ")
        description = typer.Option(flag, metavar=metavar or None, help=option.help)
    else:
        description = typer.Argument(metavar=option.usage, help=option.help)
    annotation = Annotated[value_type, description]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parameter_for(declaration: Field[Any]) -> Parameter:
    value_type, option = split_annotation(declaration)
    default = declaration.default
    if default is MISSING:
        default = Parameter.empty
    elif default == ():
        default = None
    return typer_parameter(declaration.name, _parsed_type(value_type), option, default)


def _parsed_type(value_type: Any) -> Any:
    """Return the type that typer should parse. The options class validates the value afterwards.

    Paths stay text, because an empty one would otherwise become the current folder.
    """
    members = union_members(value_type)
    if members in ([bool], [int]):
        return members[0]
    is_repeatable = any(get_origin(member) in (Iterable, Sequence) for member in members)
    return list[str] if is_repeatable else str

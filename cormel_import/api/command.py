"""Turn a function of an options class into a public function that takes keywords."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, Literal, TypeVar, get_args, get_type_hints

from cormel_import.api.s3_inputs import run_with_s3_inputs
from cormel_import.files.working_folders import remove_abandoned_folders
from cormel_import.options.base import Option, split_annotation
from cormel_import.options.groups import ProgressOptions
from cormel_import.options.validation import union_members
from cormel_import.progress import Progress

ResultT = TypeVar("ResultT")


def command(function: Callable[[Any], ResultT]) -> Callable[..., ResultT]:
    """Give a function the fields of its one parameter's class as its own parameters.

    The new function validates its arguments, and takes None for an option's default. Its
    signature, annotations and docstring describe each option, for `help` and other tools.
    """
    hints = get_type_hints(function)
    options_class: type[ProgressOptions] = hints["options"]
    signature = _public_signature(options_class).replace(return_annotation=hints["return"])

    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> ResultT:
        values = signature.bind(*arguments, **keywords).arguments
        if isinstance(values.get("progress"), Progress):
            # A result has the notices of its own run, also if the caller reuses this object.
            values["progress"].notices = []
        options = options_class.parse(values)
        remove_abandoned_folders()
        return run_with_s3_inputs(function, options)

    annotations = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    run.__annotations__ = annotations | {"return": signature.return_annotation}
    run.__doc__ = f"{inspect.getdoc(function)}\n\n{_document_options(options_class, signature)}"
    vars(run).update(__signature__=signature)
    return run


def _public_signature(options_class: type[ProgressOptions]) -> inspect.Signature:
    """Return the class's signature with plain types, and its parameters in the order of help."""
    declarations = options_class.declarations()
    constructor = inspect.signature(options_class).parameters
    parameters = []
    for name in options_class.names_in_help_order():
        value_type = _accepted_type(*split_annotation(declarations[name]))
        parameter = constructor[name].replace(annotation=value_type)
        if callable(declarations[name].default_factory):
            parameter = parameter.replace(default=None, annotation=value_type | None)
        parameters.append(parameter)
    # Positional parameters must come first.
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))


def _accepted_type(value_type: Any, option: Option) -> Any:
    """Return what a caller may pass, which is more than the type that validation leaves."""
    if value_type == Sequence[str]:
        return Iterable[str]
    if option.synonyms:
        (choices,) = union_members(value_type)
        words = (*get_args(choices), *option.synonyms, *map(str.upper, option.synonyms))
        return Literal[words] | None
    return value_type


def _document_options(options_class: type[ProgressOptions], signature: inspect.Signature) -> str:
    declarations = options_class.declarations()
    lines = ["Args:"]
    for name in signature.parameters:
        _, option = split_annotation(declarations[name])
        text = option.help.replace("May be repeated.", "Takes one or several.").replace("  ", " ")
        lines += textwrap.wrap(
            f"{name}: {text}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
    return "\n".join(lines)

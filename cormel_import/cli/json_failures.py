"""Print a failure as JSON on standard output, for a command line that has `--json`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from cormel_import.cli.exit_status import ExitStatus
from cormel_import.errors import BadFileError


def wants_json(arguments: Sequence[str]) -> bool:
    """Return True if `--json` is among the options, even on a line that cannot be parsed."""
    return "--json" in takewhile(lambda argument: argument != "--", arguments)


def print_failure(error: BaseException, message: str, status: ExitStatus) -> None:
    """Print the failure's JSON object."""
    file = error.path if isinstance(error, BadFileError) else getattr(error, "filename", None)
    failure = {
        "kind": status.name.lower(),
        "message": message,
        "file": None if file is None else str(file),
        "exit_status": status.value,
    }
    # Standard output may be the very thing that failed.
    with suppress(OSError):
        print(json.dumps({"error": failure}, indent=2), flush=True)


def print_exit(system_exit: SystemExit) -> None:
    """Print the usage error or the interruption, if any, that typer turned into this exit."""
    if system_exit.code not in (ExitStatus.USAGE, ExitStatus.INTERRUPTED):
        return
    cause: BaseException | None = system_exit
    while cause is not None:
        if hasattr(cause, "format_message"):
            return print_failure(cause, cause.format_message(), ExitStatus.USAGE)
        if isinstance(cause, KeyboardInterrupt):
            message = " ".join(["Interrupted.", *getattr(cause, "__notes__", ())])
            return print_failure(cause, message, ExitStatus.INTERRUPTED)
        cause = cause.__context__

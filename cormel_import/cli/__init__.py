"""Run the command line. A command parses its arguments, calls one library function, and prints."""

import gc
import io
import os
import re
import signal
import sys

from cormel_import.cli.exit_status import ExitStatus
from cormel_import.cli.failures import check_system, explain, status_of
from cormel_import.cli.json_failures import print_exit, print_failure, wants_json
from cormel_import.engine.allocator import keep_freed_memory

_URL_PASSWORD = re.compile(r"(://[^:/]*):.*(?=@)|(password=).*", re.IGNORECASE)


def main() -> None:
    """Run `cormel-import` as this process, with the arguments in `sys.argv`."""
    # These signals then raise KeyboardInterrupt, so that a run cleans up as it does after Ctrl-C.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # No command does linear algebra, and idle threads would spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _hide_passwords()
    keep_freed_memory()
    # `handlers.load_function` turns this on again, once the libraries are imported.
    gc.disable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        run(sys.argv[1:])
    finally:
        # The search for garbage at the exit then skips all that is still alive.
        gc.freeze()


def _hide_passwords() -> None:
    """Take the passwords of URLs out of what the system's list of processes shows."""
    shown = [_URL_PASSWORD.sub(r"\1\2", argument) for argument in sys.argv]
    if shown != sys.argv:
        from setproctitle import setproctitle

        setproctitle(" ".join(shown))


def run(arguments: list[str]) -> None:
    """Run one command, and raise SystemExit with its status.

    An expected failure prints one message. A bug keeps its traceback.
    """
    try:
        check_system()
        from cormel_import.cli.app import app

        app(arguments, prog_name="cormel-import")
    except BaseException as error:
        as_json = wants_json(arguments)
        message = explain(error)
        if message is None:
            if as_json and isinstance(error, SystemExit):
                print_exit(error)
            elif as_json and isinstance(error, Exception):
                print_failure(error, f"{type(error).__name__}: {error}", ExitStatus.FAILED)
            raise
        from cormel_import.cli.output import printable

        is_one_paragraph = "\n" not in message and message.endswith(".")
        separator = " " if is_one_paragraph else "\n"
        text = separator.join([message, *getattr(error, "__notes__", ())])
        print("Error:", "\n".join(map(printable, text.split("\n"))), file=sys.stderr)
        if as_json:
            print_failure(error, text, status_of(error))
        sys.exit(status_of(error).value)

"""The command line. A command parses its options, calls one library function, and prints."""

import io
import os
import signal
import sys
from typing import NoReturn

from cormel_import.errors import CormelError

FAILED = 1


def main() -> None:
    from cormel_import.cli.app import app

    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    # No command does linear algebra, and idle threads would spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="cormel-import")
    except CormelError as error:
        _fail(str(error), error)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}.", error)
    except UnicodeEncodeError as error:
        _fail(f"{error.object[:80]!a} is not valid text.", error)
    except MemoryError as error:
        _fail("There is not enough memory.", error)


def _fail(message: str, error: BaseException) -> NoReturn:
    from cormel_import.cli.terminal import printable

    text = " ".join([message, *getattr(error, "__notes__", ())])
    print("Error:", "\n".join(map(printable, text.split("\n"))), file=sys.stderr)
    sys.exit(FAILED)

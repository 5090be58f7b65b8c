"""List the exit statuses of the command, other than 0 for success."""

from enum import IntEnum


class ExitStatus(IntEnum):
    """Says how a run ended."""

    FAILED = 1
    # The command line is wrong.
    USAGE = 2
    # The run succeeded without the files that `--skip-damaged` skipped.
    SKIPPED_DAMAGED = 3
    # The run succeeded without some records, which it rejected, or with an export that
    # would not load again to an equal graph.
    REJECTED = 4
    # A sync wrote nothing, because of what it would have deleted.
    REFUSED = 5
    # A sync could not reach or lock its database, and should be run again.
    UNAVAILABLE = 6
    # A fetch wrote what it could get, and some events or traces are missing.
    INCOMPLETE = 7
    INTERRUPTED = 130

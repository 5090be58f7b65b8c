"""Turn whatever stops a command into one message, and refuse a machine that cannot run one."""

import errno
import sys

from cormel_import.cli.exit_status import ExitStatus
from cormel_import.errors import CormelError, SyncRefusedError, SyncUnavailableError

# The least memory, by the flag of `ulimit`. With less, native libraries abort while they load.
MIN_MEMORY = {"v": 1536 << 20, "d": 320 << 20}
# A limit below this multiple of the minimum is blamed for any unexpected error.
_TIGHT_FACTOR = 8


def check_system() -> None:
    """Refuse an operating system on which the commands do not work."""
    if sys.platform == "win32":
        raise CormelError("cormel-import does not run on Windows itself. Run it inside WSL.")


def check_memory() -> None:
    """Refuse a memory limit under which the libraries cannot even be imported."""
    for flag, limit in _memory_limits().items():
        if limit < MIN_MEMORY[flag]:
            raise CormelError(
                f"There is not enough memory: `ulimit -{flag}` allows {limit >> 20:,} MiB, and at "
                f"least {MIN_MEMORY[flag] >> 20:,} are needed."
            )


def explain(error: BaseException) -> str | None:
    """Return the message for an expected failure. Return None for a normal exit, and for a bug."""
    if isinstance(error, CormelError):
        return str(error)
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object[:80]!a} is not valid text."
    if isinstance(error, OSError) and error.errno not in (None, errno.ENOMEM, errno.EAGAIN):
        return _describe_os_error(error)
    limits = _memory_limits()
    # A library that cannot map a file or start a thread raises whatever it likes.
    is_tight = any(limit < _TIGHT_FACTOR * MIN_MEMORY[flag] for flag, limit in limits.items())
    if isinstance(error, MemoryError) or (is_tight and not isinstance(error, SystemExit)):
        cause = f" ({str(error).splitlines()[0][:80]})" if str(error) else ""
        notes = [f"`ulimit -{flag}` allows {limit >> 20:,} MiB." for flag, limit in limits.items()]
        return " ".join([f"There is not enough memory{cause}.", *notes])
    return _describe_os_error(error) if isinstance(error, OSError) else None


def status_of(error: BaseException) -> ExitStatus:
    """Return the exit status for an expected failure."""
    if isinstance(error, SyncRefusedError):
        return ExitStatus.REFUSED
    return ExitStatus.UNAVAILABLE if isinstance(error, SyncUnavailableError) else ExitStatus.FAILED


def _describe_os_error(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}."


def _memory_limits() -> dict[str, int]:
    """Return the memory limits that are set for this process, in bytes, by `ulimit` flag."""
    if sys.platform == "win32":
        return {}
    import resource

    resources = {"v": resource.RLIMIT_AS, "d": resource.RLIMIT_DATA}
    soft_limits = {flag: resource.getrlimit(name)[0] for flag, name in resources.items()}
    return {flag: limit for flag, limit in soft_limits.items() if limit != resource.RLIM_INFINITY}

"""Turn whatever stops a command into one message, and refuse a machine that cannot run one."""

import errno
import sys

from cormel_import.errors import CormelError

# By the flag of `ulimit`: with less, the native libraries abort while they load, out of our reach.
LEAST_MEMORY = {"v": 1536 << 20, "d": 320 << 20}
# A cap of so many times as much is not blamed for an error that does not speak of memory.
_ROOMY = 8


def check_system() -> None:
    if sys.platform == "win32":
        raise CormelError("cormel-import does not run on Windows itself. Run it inside WSL.")


def check_memory() -> None:
    for flag, cap in _memory_caps().items():
        if cap < LEAST_MEMORY[flag]:
            raise CormelError(
                f"There is not enough memory: `ulimit -{flag}` allows {cap >> 20:,} MiB, and at "
                f"least {LEAST_MEMORY[flag] >> 20:,} are needed."
            )


def explain(error: BaseException) -> str | None:
    """None for what is no failure, or is a bug and so deserves its traceback."""
    if isinstance(error, CormelError):
        return str(error)
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object[:80]!a} is not valid text."
    if isinstance(error, OSError) and error.errno not in (None, errno.ENOMEM, errno.EAGAIN):
        return _os_message(error)
    caps = _memory_caps()
    # A library that cannot map a file or start a thread raises whatever it likes.
    is_tight = any(cap < _ROOMY * LEAST_MEMORY[flag] for flag, cap in caps.items())
    if isinstance(error, MemoryError) or (is_tight and not isinstance(error, SystemExit)):
        limits = [f"`ulimit -{flag}` allows {cap >> 20:,} MiB." for flag, cap in caps.items()]
        cause = f" ({str(error).splitlines()[0][:80]})" if str(error) else ""
        return " ".join([f"There is not enough memory{cause}.", *limits])
    return _os_message(error) if isinstance(error, OSError) else None


def _os_message(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}."


def _memory_caps() -> dict[str, int]:
    if sys.platform == "win32":
        return {}
    import resource

    limits = {"v": resource.RLIMIT_AS, "d": resource.RLIMIT_DATA}
    caps = {flag: resource.getrlimit(limit)[0] for flag, limit in limits.items()}
    return {flag: cap for flag, cap in caps.items() if cap != resource.RLIM_INFINITY}

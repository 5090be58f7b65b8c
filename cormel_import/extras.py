"""Optional features, and the message for one whose libraries are missing."""

import re
import shlex
import sys
from importlib.util import find_spec

from cormel_import.errors import CormelError


def require(extra: str, feature: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        command = shlex.join([sys.executable, "-m", "pip", "install", *_libraries(extra)])
        raise CormelError(f"{feature} needs the extra `{extra}`. Install it with: {command}")


def _libraries(extra: str) -> list[str]:
    """Named one by one, they install the same way wherever this package came from."""
    from importlib.metadata import requires

    libraries = []
    for line in requires("cormel-import") or ():
        library, _, marker = line.partition(";")
        if re.search(rf"extra == ['\"]{extra}['\"]", marker):
            libraries.append(library.strip())
    return libraries

"""Check that the libraries of an optional feature (a pip "extra") are installed."""

import re
import shlex
import sys
from importlib.util import find_spec

from cormel_import.errors import CormelError


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Raise an error with the install command unless all of `modules` can be imported."""
    if not all(map(find_spec, modules)):
        command = shlex.join([sys.executable, "-m", "pip", "install", *_requirements_of(extra)])
        raise CormelError(f"{feature} needs the extra `{extra}`. Install it with: {command}")


def _requirements_of(extra: str) -> list[str]:
    """Return the requirements of an extra.

    The error names them one by one, so its command works wherever this package came from.
    """
    from importlib.metadata import requires

    libraries = []
    for line in requires("cormel-import") or ():
        library, _, marker = line.partition(";")
        if re.search(rf"extra == ['\"]{extra}['\"]", marker):
            libraries.append(library.strip())
    return libraries

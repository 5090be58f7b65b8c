"""Optional features, and the message for one whose libraries are missing."""

from importlib.util import find_spec

from cormel_import.errors import CormelError


def require(extra: str, feature: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise CormelError(
            f"{feature} needs the extra `{extra}`. In a clone of cormel-import, run: "
            f"pip install '.[{extra}]'"
        )

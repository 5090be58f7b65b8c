"""Provide the one switch that turns off everything in this package."""

import os

from cormel_import.errors import CormelError

TUNING_VARIABLE = "CORMEL_IMPORT_TUNING"


def is_tuning_on() -> bool:
    """Return False if the environment asks for Neo4j as it was released, without our tuning."""
    value = os.environ.get(TUNING_VARIABLE) or "on"
    if value.lower() not in ("on", "off"):
        raise CormelError(f"{TUNING_VARIABLE} is {value!r}, and must be on or off.")
    return value.lower() == "on"

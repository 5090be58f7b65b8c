"""Locate the cache of downloads and compiled code. Everything in it can be deleted."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Return the folder in CORMEL_IMPORT_CACHE, or else the platform's usual cache folder."""
    override = os.environ.get("CORMEL_IMPORT_CACHE")
    return Path(override or user_cache_path("cormel-import")).absolute()

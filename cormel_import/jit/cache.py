"""Where downloads and compiled code are kept between runs. All of it can be deleted."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    chosen = os.environ.get("CORMEL_IMPORT_CACHE")
    return Path(chosen or user_cache_path("cormel-import")).absolute()

"""Finding and opening inputs, and writing outputs whole."""

import os
from collections.abc import Iterable

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

"""Our script in Neo4j Browser's page. Community has no setting that gives Browser a style."""

import hashlib
from importlib.resources import files
from zipfile import ZipFile

_PAGE, _OURS = "browser/index.html", "cormel-import.js"
_SCRIPT = (files("cormel_import.neo4j.tuning") / "looks.js").read_bytes()
# Jars that were made with another script are not used.
REVISION = hashlib.sha256(_SCRIPT).hexdigest()[:8]


def changed_entries(jar: ZipFile) -> dict[str, bytes]:
    """What to put into a copy of the jar. Nothing, unless it is Browser's."""
    if _PAGE not in jar.namelist():
        return {}
    page = jar.read(_PAGE).replace(
        b"<script", f'<script src="{_OURS}"></script><script'.encode(), 1
    )
    return {_PAGE: page, f"browser/{_OURS}": _SCRIPT}

"""Add our styling script to Neo4j Browser's page. Community Edition has no setting for styles."""

import hashlib
from importlib.resources import files
from zipfile import ZipFile

_PAGE = "browser/index.html"
_SCRIPT_NAME = "cormel-import.js"
_SCRIPT = (files("cormel_import.neo4j.tuning") / "browser_styles.js").read_bytes()
# This is part of the name of the patched jars' folder, so a changed script gets new jars.
REVISION = hashlib.sha256(_SCRIPT).hexdigest()[:8]


def changed_entries(jar: ZipFile) -> dict[str, bytes]:
    """Return the entries to add or replace in a jar: none, unless it is Browser's."""
    if _PAGE not in jar.namelist():
        return {}
    page = jar.read(_PAGE).replace(
        b"<script", f'<script src="{_SCRIPT_NAME}"></script><script'.encode(), 1
    )
    return {_PAGE: page, f"browser/{_SCRIPT_NAME}": _SCRIPT}

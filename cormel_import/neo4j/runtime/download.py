"""Download a pinned Neo4j Community release, with its Browser, into the user's cache.

A release is pinned by a file in `releases/`. Each line of it, a *pin*, has the SHA-256 and the
Maven coordinate of one jar.
"""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import metadata
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from cormel_import.errors import CormelError
from cormel_import.jit.cache import cache_folder
from cormel_import.progress import Progress

if TYPE_CHECKING:
    import requests

DEFAULT_VERSION = "2026.08.1"

_PARALLEL_DOWNLOADS = 4

_RELEASES = files("cormel_import.neo4j.runtime") / "releases"


def pinned_versions() -> list[str]:
    """Return the versions of Neo4j that can be downloaded."""
    return sorted(entry.name.removesuffix(".txt") for entry in _RELEASES.iterdir())


def fetch_release(version: str, progress: Progress) -> Path:
    """Return the release's folder, with its jars in `lib`, downloading it if it is not cached."""
    pins = (_RELEASES / f"{version}.txt").read_text().splitlines()
    revision = hashlib.sha256("".join(pins).encode()).hexdigest()[:8]
    home = cache_folder() / f"neo4j-{version}-{revision}"
    if not home.exists():
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{home}.lock"):
            if not home.exists():
                with progress.stage(f"fetch Neo4j {version}", len(pins)):
                    fetch_jars(pins, home, progress)
    return home


def fetch_jars(pins: list[str], home: Path, progress: Progress) -> None:
    """Download the pinned jars to `home`, which appears only once all are verified.

    After a failure, the next call keeps the jars that were already verified.
    """
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    maven_central = metadata("cormel-import")["Project-URL"].removeprefix("Maven, ")
    repository = os.environ.get("CORMEL_IMPORT_MAVEN_URL", maven_central).rstrip("/")
    draft = home.with_name(f"{home.name}.partial")
    (draft / "lib").mkdir(parents=True, exist_ok=True)
    retry = Retry(
        3,
        backoff_factor=0.5,
        status_forcelist=(429, 500, 502, 503, 504),
        # We report the last response's status, and a mirror may ask us to wait for hours.
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    # All jars share a session, because setting up TLS takes longer than downloading one.
    with requests.Session() as session, ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
        session.mount(repository, HTTPAdapter(max_retries=retry))
        for _ in pool.map(partial(_fetch_jar, session, repository, draft / "lib"), pins):
            progress.advance()
    draft.rename(home)


def _fetch_jar(session: "requests.Session", repository: str, lib: Path, pin: str) -> None:
    """Download one jar into `lib` and verify it, unless a verified copy is there."""
    import requests

    checksum, coordinate = pin.split()
    group, name, version, *classifier = coordinate.split(":")
    file_name = f"{'-'.join([name, version, *classifier])}.jar"
    target = lib / f"{group}-{file_name}"
    if target.exists() and hashlib.sha256(target.read_bytes()).hexdigest() == checksum:
        return
    url = f"{repository}/{group.replace('.', '/')}/{name}/{version}/{file_name}"
    try:
        response = session.get(url, timeout=120)
        response.raise_for_status()
    except requests.RequestException as error:
        cause = type(error).__name__
        if error.response is not None:
            cause = f"HTTP {error.response.status_code} {error.response.reason}"
        raise CormelError(
            f"Neo4j could not be fetched: {coordinate}: {cause}. Run again, or set "
            "CORMEL_IMPORT_MAVEN_URL to a Maven repository that you can reach."
        ) from None
    if hashlib.sha256(response.content).hexdigest() != checksum:
        raise CormelError(
            f"Neo4j could not be fetched: {coordinate} does not have its pinned SHA-256, so it "
            "was not used. Run again; if it recurs, the repository serves another file."
        )
    target.write_bytes(response.content)

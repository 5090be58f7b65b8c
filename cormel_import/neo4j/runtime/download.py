"""Fetch a pinned Neo4j Community release, with its Browser, into the user's cache."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import metadata
from importlib.resources import files
from pathlib import Path

from filelock import FileLock

from cormel_import.errors import CormelError
from cormel_import.jit.cache import cache_folder
from cormel_import.progress import Progress

DEFAULT_VERSION = "2026.08.1"

_RELEASES = files("cormel_import.neo4j.runtime") / "releases"


def pinned_versions() -> list[str]:
    return sorted(entry.name.removesuffix(".txt") for entry in _RELEASES.iterdir())


def fetch_release(version: str, progress: Progress) -> Path:
    """The release's folder, whose `lib` has the jars. It appears only when each one is verified."""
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
    """A pin is a SHA-256 and a Maven coordinate. A later call keeps the jars that were verified."""
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    central = metadata("cormel-import")["Project-URL"].removeprefix("Maven, ")
    repository = os.environ.get("CORMEL_IMPORT_MAVEN_URL", central).rstrip("/")
    draft = home.with_name(f"{home.name}.partial")
    (draft / "lib").mkdir(parents=True, exist_ok=True)

    def fetch(pin: str) -> None:
        digest, coordinate = pin.split()
        group, name, version, *classifier = coordinate.split(":")
        file = f"{'-'.join([name, version, *classifier])}.jar"
        target = draft / "lib" / f"{group}-{file}"
        if target.exists() and hashlib.sha256(target.read_bytes()).hexdigest() == digest:
            return
        try:
            url = f"{repository}/{group.replace('.', '/')}/{name}/{version}/{file}"
            response = session.get(url, timeout=120)
            response.raise_for_status()
        except requests.RequestException as error:
            status = error.response is not None and (
                f"HTTP {error.response.status_code} {error.response.reason}"
            )
            raise CormelError(
                f"Neo4j could not be fetched: {coordinate}: {status or type(error).__name__}. Run "
                "again, or set CORMEL_IMPORT_MAVEN_URL to a Maven repository that you can reach."
            ) from None
        if hashlib.sha256(response.content).hexdigest() != digest:
            raise CormelError(
                f"Neo4j could not be fetched: {coordinate} does not have its pinned SHA-256, so it "
                "was not used. Run again; if it recurs, the repository serves another file."
            )
        target.write_bytes(response.content)

    # One session for all: setting up TLS for each jar takes longer than downloading it.
    with requests.Session() as session, ThreadPoolExecutor(4) as pool:
        retry = Retry(
            3,
            backoff_factor=0.5,
            status_forcelist=(429, 500, 502, 503, 504),
            # The last answer is wanted for its status, and a mirror may ask us to wait for hours.
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        session.mount(repository, HTTPAdapter(max_retries=retry))
        for _ in pool.map(fetch, pins):
            progress.advance()
    draft.rename(home)

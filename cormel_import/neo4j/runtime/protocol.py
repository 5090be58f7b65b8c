"""Define the interface through which Neo4j's programs are run, locally or in Docker."""

from pathlib import Path
from typing import Protocol

from cormel_import.neo4j.store.store import RuntimeChoice, Store

STOP_SECONDS = 300


class Runtime(Protocol):
    """Runs Neo4j's programs, which read a store's neo4j.conf and write only inside the store."""

    @property
    def choice(self) -> RuntimeChoice:
        """Return the choice that finds this runtime again, with its exact version of Neo4j."""

    def listen_host(self, host: str) -> str:
        """Return the address that the server must listen on to be reachable at `host`."""

    def admin(self, store: Store, arguments: list[str], folder: Path, heap: int, log: Path) -> int:
        """Run neo4j-admin in `folder` and return its exit status.

        Its output goes to `log`. The argument `{home}` stands for the store's folder. If the call
        is interrupted, the program is stopped.
        """

    def launch(self, store: Store, hosts: dict[str, str]) -> None:
        """Start the server, to outlive this process, and return at once.

        `hosts` has, for the settings BOLT and HTTP, where on this machine each is to be reached.
        """

    def console(self, store: Store) -> str:
        """Return everything that the server has printed since `launch`."""

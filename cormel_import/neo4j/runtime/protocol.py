"""What we need of Neo4j's programs, wherever they come from."""

from pathlib import Path
from typing import Protocol

from cormel_import.neo4j.store.store import RuntimeChoice, Store

STOP_SECONDS = 300


class Runtime(Protocol):
    """Each program reads the store's neo4j.conf, and writes nothing outside the store."""

    @property
    def choice(self) -> RuntimeChoice:
        """What finds this runtime again, with the exact version of Neo4j."""

    def listen_host(self, host: str) -> str:
        """Where the server must listen to be reached at this address of the machine."""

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
        """All that the server has printed since `launch`."""

"""Describe a *store*: one loaded database on disk.

A store is a Neo4j home folder, with our own records of how it was made beside Neo4j's files.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from cormel_import.files.outputs import write_json
from cormel_import.neo4j.runtime.watchdog import MOVED

USER = "neo4j"


@dataclass(frozen=True)
class RuntimeChoice:
    """Says which Neo4j to run: a downloaded release, the installation at `home`, or Docker's."""

    version: str | None = None
    home: str | None = None
    docker: bool = False


@dataclass(frozen=True)
class Store:
    """Holds the files of one store, whose folder is named by its number."""

    path: Path

    @property
    def number(self) -> int:
        """Return the store's number within its database folder."""
        return int(self.path.name)

    @property
    def data(self) -> Path:
        """Return Neo4j's data folder."""
        return self.path / "data"

    @property
    def conf(self) -> Path:
        """Return the settings file that Neo4j reads, which is rewritten at every start."""
        return self.path / "conf" / "neo4j.conf"

    @property
    def user_conf(self) -> Path:
        """Return the copy of the settings that the user passed with --conf."""
        return self.path / "conf" / "user.conf"

    @property
    def runtime_file(self) -> Path:
        """Return the record of the store's `RuntimeChoice`."""
        return self.path / "runtime.json"

    @property
    def manifest(self) -> Path:
        """Return the manifest of the load that made the store."""
        return self.path / "manifest.json"

    @property
    def pending_indexes_file(self) -> Path:
        """Return the file that exists while the graph is complete but its indexes are not."""
        return self.path / "indexes.json"

    @property
    def schema_file(self) -> Path:
        """Return the record of the indexes that its load built, and of those that it inherited."""
        return self.path / "schema.json"

    @property
    def skipped_indexes_file(self) -> Path:
        """Return the record of the indexes that its load could not build."""
        return self.path / "left-out.json"

    @property
    def moved_file(self) -> Path:
        """Return the file that the watchdog leaves after killing a server that was moved."""
        return self.path / MOVED

    @property
    def identity(self) -> str:
        """Return the id that marks this store's processes. A move keeps it, and a copy does not."""
        stat = self.path.stat()
        return f"{stat.st_dev}-{stat.st_ino}"

    def log(self, name: str) -> Path:
        """Return the path of the log with this name."""
        return self.path / "logs" / f"{name}.log"

    def size(self) -> int:
        """Return the size of the store's data in bytes."""
        return sum(file.stat().st_size for file in self.data.rglob("*") if file.is_file())

    def runtime_choice(self) -> RuntimeChoice:
        """Return the runtime that the store runs on."""
        return RuntimeChoice(**json.loads(self.runtime_file.read_text()))

    def record_runtime(self, choice: RuntimeChoice) -> None:
        """Record the runtime that the store runs on."""
        write_json(self.runtime_file, asdict(choice))

    def create(self, choice: RuntimeChoice, password: str) -> None:
        """Create the folders and records of an empty store."""
        for folder in ("conf", "logs", "import", "plugins", "data/dbms"):
            (self.path / folder).mkdir(parents=True)
        self.record_runtime(choice)
        self.user_conf.touch()
        self.record_password(password)

    def record_password(self, password: str) -> None:
        """Record the password's hash. Neo4j reads it at its first start, and later only we do."""
        self._password_hash_file.write_text(_hash_password(password, secrets.token_bytes(32)))

    def has_password(self, password: str) -> bool:
        """Return True if this was the store's password when it was last in use."""
        recorded = self._password_hash_file.read_text() if self._password_hash_file.exists() else ""
        salt = re.search(r",([0-9a-f]+),[0-9]+:", recorded)
        return salt is not None and recorded == _hash_password(password, bytes.fromhex(salt[1]))

    def record_loaded(self, is_untouched: Callable[[], bool]) -> None:
        """Record the store's state at the end of its load, so that later changes can be detected.

        Nothing is recorded if `is_untouched` says that a user may already have written to it.
        """
        transactions = self._transaction_log_digest()
        if is_untouched():
            write_json(
                self._loaded_file, {"transactions": transactions, "plugins": self._plugin_stamps()}
            )

    def is_unchanged_since_load(self) -> bool:
        """Return True only if loading its input again is sure to give all that the store holds."""
        if not self._loaded_file.exists():
            return False
        recorded = json.loads(self._loaded_file.read_text())
        if any(self.path.glob("import/*")) or recorded.get("plugins", {}) != self._plugin_stamps():
            return False
        return bool(recorded["transactions"] == self._transaction_log_digest())

    def loaded_at(self) -> datetime:
        """Return when the store was loaded, judging by the latest record of its load."""
        file = next(
            record
            for record in (self._loaded_file, self.manifest, self.runtime_file)
            if record.exists()
        )
        return datetime.fromtimestamp(file.stat().st_mtime, UTC)

    @property
    def _password_hash_file(self) -> Path:
        return self.data / "dbms" / "auth.ini"

    @property
    def _loaded_file(self) -> Path:
        return self.path / "loaded.json"

    def _plugin_stamps(self) -> dict[str, list[int]]:
        """Return the size and the time of each file in `plugins/`."""
        stats = {path.name: path.lstat() for path in self.path.glob("plugins/*")}
        return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}

    def _transaction_log_digest(self) -> str:
        """Hash the transaction log, which every commit extends and nothing else changes."""
        digest = hashlib.sha256()
        for log in sorted(self.data.glob("transactions/neo4j/neostore.transaction.db.*")):
            with log.open("rb") as stream:
                digest.update(f"{log.name} {log.stat().st_size}".encode())
                # The size alone is not enough, since a user's settings may preallocate the log.
                digest.update(stream.read(16 << 20))
        return digest.hexdigest()


def _hash_password(password: str, salt: bytes) -> str:
    """Return what `neo4j-admin dbms set-initial-password` writes, without starting a JVM."""
    digest = salt + password.encode()
    rounds = 1024
    for _ in range(rounds):
        digest = hashlib.sha256(digest).digest()
    return f"{USER}:SHA-256,{digest.hex()},{salt.hex()},{rounds}:\n"

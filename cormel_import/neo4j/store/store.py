"""One loaded database on disk: Neo4j's home folder, and our record of how it was made."""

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
    """Whose Neo4j programs to run: ours, those of the installation at `home`, or Docker's."""

    version: str | None = None
    home: str | None = None
    docker: bool = False


@dataclass(frozen=True)
class Store:
    path: Path

    @property
    def number(self) -> int:
        return int(self.path.name)

    @property
    def data(self) -> Path:
        return self.path / "data"

    @property
    def conf(self) -> Path:
        return self.path / "conf" / "neo4j.conf"

    @property
    def user_conf(self) -> Path:
        return self.path / "conf" / "user.conf"

    @property
    def runtime_file(self) -> Path:
        return self.path / "runtime.json"

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.json"

    @property
    def owed_indexes(self) -> Path:
        """This file is there from when the graph is whole until its indexes are all online."""
        return self.path / "indexes.json"

    @property
    def schema_file(self) -> Path:
        """Return the record of the indexes that its load built, and of those that it inherited."""
        return self.path / "schema.json"

    @property
    def left_out_file(self) -> Path:
        """Return the record of the indexes that its load could not build."""
        return self.path / "left-out.json"

    @property
    def moved_file(self) -> Path:
        return self.path / MOVED

    @property
    def identity(self) -> str:
        """Marks this store's processes. It follows a folder that is moved, and not a copy."""
        stat = self.path.stat()
        return f"{stat.st_dev}-{stat.st_ino}"

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.data.rglob("*") if file.is_file())

    def made_with(self) -> RuntimeChoice:
        return RuntimeChoice(**json.loads(self.runtime_file.read_text()))

    def record(self, choice: RuntimeChoice) -> None:
        write_json(self.runtime_file, asdict(choice))

    def create(self, choice: RuntimeChoice, password: str) -> None:
        for folder in ("conf", "logs", "import", "plugins", "data/dbms"):
            (self.path / folder).mkdir(parents=True)
        self.record(choice)
        self.user_conf.touch()
        self.note_password(password)

    def note_password(self, password: str) -> None:
        """Neo4j takes its first password from this note. After that, only we read it."""
        self._password_note.write_text(_hashed(password, secrets.token_bytes(32)))

    def has_password(self, password: str) -> bool:
        """Whether this was its password when it was last in use."""
        note = self._password_note.read_text() if self._password_note.exists() else ""
        salt = re.search(r",([0-9a-f]+),[0-9]+:", note)
        return salt is not None and note == _hashed(password, bytes.fromhex(salt[1]))

    def note_loaded(self, is_untouched: Callable[[], bool]) -> None:
        """From here on, whatever is committed is a user's work. Nor must any have come before."""
        transactions = self._transactions()
        if is_untouched():
            write_json(
                self._loaded_file, {"transactions": transactions, "plugins": self._plugins()}
            )

    def is_as_loaded(self) -> bool:
        """Whether loading its input again would give all that it holds. In doubt, no."""
        if not self._loaded_file.exists():
            return False
        noted = json.loads(self._loaded_file.read_text())
        if any(self.path.glob("import/*")) or noted.get("plugins", {}) != self._plugins():
            return False
        return bool(noted["transactions"] == self._transactions())

    def loaded_at(self) -> datetime:
        file = next(f for f in (self._loaded_file, self.manifest, self.runtime_file) if f.exists())
        return datetime.fromtimestamp(file.stat().st_mtime, UTC)

    @property
    def _password_note(self) -> Path:
        return self.data / "dbms" / "auth.ini"

    @property
    def _loaded_file(self) -> Path:
        return self.path / "loaded.json"

    def _plugins(self) -> dict[str, list[int]]:
        """Return the size and the time of each file in `plugins/`."""
        stats = {path.name: path.lstat() for path in self.path.glob("plugins/*")}
        return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}

    def _transactions(self) -> str:
        """A digest of the transaction log, which every commit extends and nothing else changes."""
        digest = hashlib.sha256()
        for log in sorted(self.data.glob("transactions/neo4j/neostore.transaction.db.*")):
            with log.open("rb") as stream:
                digest.update(f"{log.name} {log.stat().st_size}".encode())
                # Its size would not tell if a user's settings had it preallocated.
                digest.update(stream.read(16 << 20))
        return digest.hexdigest()


def _hashed(password: str, salt: bytes) -> str:
    """What `neo4j-admin dbms set-initial-password` writes, without the JVM that it starts."""
    digest, rounds = salt + password.encode(), 1024
    for _ in range(rounds):
        digest = hashlib.sha256(digest).digest()
    return f"{USER}:SHA-256,{digest.hex()},{salt.hex()},{rounds}:\n"

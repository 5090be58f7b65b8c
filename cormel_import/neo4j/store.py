"""One loaded database on disk: Neo4j's home folder, and our record of how it was made."""

import hashlib
import json
import secrets
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Self

from cormel_import.outputs import write_json

USER = "neo4j"


@dataclass(frozen=True)
class RuntimeChoice:
    """Whose Neo4j programs to run: ours, those of the installation at `home`, or Docker's."""

    version: str | None = None
    home: str | None = None
    docker: bool = False

    @classmethod
    def of(cls, version: str | None, home: str | PathLike[str] | None, docker: bool) -> Self:
        return cls(version, str(home) if home else None, docker)


@dataclass(frozen=True)
class Store:
    path: Path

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
        for folder in ("conf", "logs", "import", "data/dbms"):
            (self.path / folder).mkdir(parents=True)
        self.record(choice)
        self.user_conf.touch()
        # What `neo4j-admin dbms set-initial-password` writes, without the JVM that it starts.
        salt, rounds = secrets.token_bytes(32), 1024
        digest = salt + password.encode()
        for _ in range(rounds):
            digest = hashlib.sha256(digest).digest()
        line = f"{USER}:SHA-256,{digest.hex()},{salt.hex()},{rounds}:\n"
        (self.data / "dbms" / "auth.ini").write_text(line)

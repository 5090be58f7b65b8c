"""The database folder: its password, its current store, and the store that this one displaced.

A new store is built beside the current one, and takes over when one small file is replaced. So a
run that is killed at any moment leaves a whole database.
"""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.neo4j.store import Store
from cormel_import.outputs import exclusive, write_json

FORMAT_VERSION = 1
MARKER, LOCK = "cormel-db.json", "cormel-db.lock"


@dataclass(frozen=True)
class DatabaseFolder:
    path: Path

    @property
    def password_file(self) -> Path:
        return self.path / "password"

    @property
    def csv(self) -> Path:
        return self.path / "csv"

    def password(self) -> str:
        return self.password_file.read_text().strip()

    def store(self, role: str = "current") -> Store | None:
        """The `current` store or the `previous` one, if there is one."""
        number = self._state().get(role)
        return None if number is None else Store(self.path.absolute() / "stores" / str(int(number)))

    def current(self) -> Store:
        if store := self.store():
            return store
        raise CormelError(
            f"There is no database in {self.path}. Make one with `cormel-import load`, or name "
            "another folder with --db."
        )

    def check_usable(self) -> None:
        """A load needs a folder of ours, an empty one, or none."""
        if self.path.exists() and not self._state():
            ours = (LOCK, f"{MARKER}.partial")
            if not self.path.is_dir() or any(p.name not in ours for p in self.path.iterdir()):
                raise CormelError(
                    f"{self.path} is neither empty nor a database folder of ours, so it is left "
                    "alone. Name another folder with --db."
                )

    @contextmanager
    def locked(self, need_database: bool = True) -> Iterator[None]:
        """Sole use of a folder of ours."""
        if need_database or not self._state():
            self.current()
        with exclusive(self.path / LOCK, self.path):
            yield

    @contextmanager
    def locked_for_load(self) -> Iterator[None]:
        """Sole use of the folder, made if need be; and removed again if nothing was put in it."""
        self.check_usable()
        is_new = not self.path.exists()
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with exclusive(self.path / LOCK, self.path):
            if not self._state():
                self.switch(None, None)
            try:
                yield
            finally:
                if is_new and {p.name for p in self.path.iterdir()} <= {LOCK, MARKER}:
                    shutil.rmtree(self.path)

    def new_store(self) -> Store:
        if not self.password_file.exists() or not self.password():
            self.password_file.touch(0o600)
            self.password_file.write_text(f"{secrets.token_hex(16)}\n")
        stores = self.path.absolute() / "stores"
        stores.mkdir(0o700, exist_ok=True)
        return Store(stores / str(max((int(s.path.name) for s in self._stores()), default=0) + 1))

    def strays(self) -> list[Store]:
        """Stores that are neither current nor previous: unfinished, or displaced twice."""
        return [s for s in self._stores() if s not in (self.store(), self.store("previous"))]

    def switch(self, current: Store | None, previous: Store | None) -> None:
        stores = {"current": current, "previous": previous}
        numbers = {role: store and int(store.path.name) for role, store in stores.items()}
        write_json(self.path / MARKER, {"format_version": FORMAT_VERSION, **numbers})

    def _stores(self) -> list[Store]:
        return [Store(p) for p in self.path.absolute().glob("stores/*") if p.name.isdecimal()]

    def _state(self) -> dict[str, Any]:
        marker = self.path / MARKER
        if not marker.is_file():
            return {}
        try:
            state = dict(json.loads(marker.read_bytes()))
            found = int(state["format_version"])
        except (ValueError, TypeError, KeyError):
            raise CormelError(f"{marker} is damaged: it has no readable format_version.") from None
        if found > FORMAT_VERSION:
            raise CormelError(
                f"{self.path} has format version {found}, and this cormel-import knows only "
                f"{FORMAT_VERSION}. It is left alone: upgrade cormel-import."
            )
        return state

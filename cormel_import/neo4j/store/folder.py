"""The database folder: its password, its current store, and the earlier ones that it keeps.

A new store is built beside the current one, and takes over when one small file is replaced. So a
run that is killed at any moment leaves a whole database.
"""

import json
import secrets
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from cormel_import.errors import CormelError
from cormel_import.files.outputs import exclusive, write_json
from cormel_import.neo4j.runtime import DEFAULT_DB, WAITING
from cormel_import.neo4j.store.store import Store
from cormel_import.progress import Progress

FORMAT_VERSION = 2
MARKER, LOCK = "cormel-db.json", "cormel-db.lock"
# A run holds this one while it starts or stops the server, and other commands wait for it.
SERVER_LOCK = "server.lock"
_LOCK_PATIENCE_SECONDS = 1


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

    def command(self, words: str) -> str:
        """The command line that does this to this folder."""
        option = "" if self.path == Path(DEFAULT_DB) else f" --db {shlex.quote(str(self.path))}"
        return f"cormel-import {words}{option}"

    def store(self) -> Store | None:
        """The current store, if there is one."""
        number = self._state().get("current")
        return None if number is None else self._numbered(number)

    def earlier(self) -> list[Store]:
        """The stores that were displaced and are kept, the last displaced first."""
        return [self._numbered(number) for number in self._state().get("earlier", ())]

    def current(self) -> Store:
        if store := self.store():
            return store
        raise CormelError(
            f"There is no database in {self.path}. Make one with `{self.command('load INPUT')}`, "
            "or name another folder with --db."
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
        with self._exclusive():
            yield

    @contextmanager
    def server_changing(self) -> Iterator[None]:
        """Make other commands wait, while the holder of the folder starts or stops its server."""
        with self._server_lock():
            yield

    def await_server_change(self, progress: Progress | None = None) -> bool:
        """Wait while another run starts or stops the server, and return True if one did."""
        # Someone who may only read the folder cannot take the lock.
        with suppress(PermissionError):
            if (self.path / SERVER_LOCK).exists():
                try:
                    with self._server_lock().acquire(blocking=False):
                        return False
                except Timeout:
                    (progress or Progress()).notice(WAITING)
                    with self._server_lock():
                        return True
        return False

    def _server_lock(self) -> BaseFileLock:
        return FileLock(self.path.resolve() / SERVER_LOCK, is_singleton=True)

    def _exclusive(self) -> ExitStack:
        """Lock the folder. Refuse if another run has it, unless that starts or stops the server."""
        stack = ExitStack()
        while True:
            try:
                stack.enter_context(exclusive(self.path / LOCK, self.path, _LOCK_PATIENCE_SECONDS))
                return stack
            except CormelError:
                if not self.await_server_change():
                    raise

    @contextmanager
    def locked_for_load(self) -> Iterator[None]:
        """Sole use of the folder, made if need be; and removed again if nothing was put in it."""
        self.check_usable()
        is_new = not self.path.exists()
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with self._exclusive():
            if not self._state():
                self.switch(None, [])
            try:
                yield
            finally:
                if is_new and {p.name for p in self.path.iterdir()} <= {LOCK, MARKER}:
                    shutil.rmtree(self.path)

    def note_password(self) -> None:
        """Have the current store remember which password it has, before it is displaced."""
        if (store := self.store()) and self.password_file.exists() and self.password():
            store.note_password(self.password())

    def new_store(self) -> Store:
        self.note_password()
        if not self.password_file.exists() or not self.password():
            self.password_file.touch(0o600)
            self.password_file.write_text(f"{secrets.token_hex(16)}\n")
        (self.path / "stores").mkdir(0o700, exist_ok=True)
        return self._numbered(max((store.number for store in self._stores()), default=0) + 1)

    def strays(self) -> list[Store]:
        """Stores that are neither current nor kept: unfinished, or given up."""
        kept = [self.store(), *self.earlier()]
        return [store for store in self._stores() if store not in kept]

    def switch(self, current: Store | None, earlier: list[Store]) -> None:
        state = {
            "format_version": FORMAT_VERSION,
            "current": current.number if current else None,
            "earlier": [store.number for store in earlier],
        }
        write_json(self.path / MARKER, state)

    def _numbered(self, number: int) -> Store:
        # Neo4j refuses a path that has `..` in it.
        return Store(self.path.resolve() / "stores" / str(int(number)))

    def _stores(self) -> list[Store]:
        return [Store(p) for p in self.path.resolve().glob("stores/*") if p.name.isdecimal()]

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
        if found == 1:
            state["earlier"] = [state["previous"]] if state.get("previous") else []
        return state

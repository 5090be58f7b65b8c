"""Manage the database folder: its password, its current store, and the earlier stores it keeps.

A *store* is one loaded database, in `stores/N`. A new store is built beside the current one, and
takes over when one small file, `cormel-db.json`, is replaced. So a run that is killed at any time
leaves a complete database.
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

from cormel_import.errors import CormelError, LockedError
from cormel_import.files.outputs import lock_folder, write_json
from cormel_import.neo4j.runtime import DEFAULT_DB, WAITING_NOTICE
from cormel_import.neo4j.store.store import Store
from cormel_import.progress import Progress

FORMAT_VERSION = 2
STATE_FILE = "cormel-db.json"
LOCK_FILE = "cormel-db.lock"
# A run holds this one while it starts or stops the server, and other commands wait for it.
SERVER_LOCK_FILE = "server.lock"
_LOCK_WAIT_SECONDS = 1


@dataclass(frozen=True)
class DatabaseFolder:
    """Holds the folder that --db names. It need not exist yet."""

    path: Path

    @property
    def password_file(self) -> Path:
        """Return the file with the password of the user `neo4j`."""
        return self.path / "password"

    @property
    def csv(self) -> Path:
        """Return the folder in which a load builds its CSVs by default."""
        return self.path / "csv"

    def password(self) -> str:
        """Read the folder's password."""
        return self.password_file.read_text().strip()

    def command_line(self, subcommand: str) -> str:
        """Return the command line that runs a subcommand on this folder, for use in messages."""
        option = "" if self.path == Path(DEFAULT_DB) else f" --db {shlex.quote(str(self.path))}"
        return f"cormel-import {subcommand}{option}"

    def current_or_none(self) -> Store | None:
        """Return the current store, or None if there is none."""
        number = self._read_state().get("current")
        return None if number is None else self._store_by_number(number)

    def earlier_stores(self) -> list[Store]:
        """Return the stores that were replaced and are kept, the most recently replaced first."""
        return [self._store_by_number(number) for number in self._read_state().get("earlier", ())]

    def current(self) -> Store:
        """Return the current store, or raise if there is none."""
        if store := self.current_or_none():
            return store
        raise CormelError(
            f"There is no database in {self.path}. "
            f"Make one with `{self.command_line('load PATH')}` or `tables load`, "
            "or name another folder with --db."
        )

    def check_usable(self) -> None:
        """Raise unless the folder is a database folder, is empty, or does not exist."""
        if self.path.exists() and not self._read_state():
            our_files = (LOCK_FILE, f"{STATE_FILE}.partial")
            if not self.path.is_dir() or any(
                entry.name not in our_files for entry in self.path.iterdir()
            ):
                raise CormelError(
                    f"{self.path} is neither empty nor a cormel-import database, so it is left "
                    "alone. Name another folder with --db."
                )

    @contextmanager
    def locked(self, need_database: bool = True) -> Iterator[None]:
        """Lock an existing database folder. With `need_database`, it must have a current store."""
        if need_database or not self._read_state():
            self.current()
        with self._acquire_lock():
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
            if (self.path / SERVER_LOCK_FILE).exists():
                try:
                    with self._server_lock().acquire(blocking=False):
                        return False
                except Timeout:
                    (progress or Progress()).notify(WAITING_NOTICE)
                    with self._server_lock():
                        return True
        return False

    def _server_lock(self) -> BaseFileLock:
        return FileLock(self.path.resolve() / SERVER_LOCK_FILE, is_singleton=True)

    def _acquire_lock(self) -> ExitStack:
        """Lock the folder. Refuse if another run has it, unless that starts or stops the server."""
        stack = ExitStack()
        while True:
            try:
                stack.enter_context(
                    lock_folder(self.path / LOCK_FILE, self.path, _LOCK_WAIT_SECONDS)
                )
                return stack
            except LockedError:
                if not self.await_server_change():
                    raise

    @contextmanager
    def locked_for_load(self) -> Iterator[None]:
        """Lock the folder, creating it if needed. A new folder that stays empty is removed."""
        self.check_usable()
        is_new = not self.path.exists()
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with self._acquire_lock():
            if not self._read_state():
                self.switch(None, [])
            try:
                yield
            finally:
                if is_new and {entry.name for entry in self.path.iterdir()} <= {
                    LOCK_FILE,
                    STATE_FILE,
                }:
                    shutil.rmtree(self.path)

    def record_password(self) -> None:
        """Record the folder's password in the current store, before that store is replaced."""
        if (store := self.current_or_none()) and self.password_file.exists() and self.password():
            store.record_password(self.password())

    def new_store(self) -> Store:
        """Return the next store, not yet created, and generate a password if there is none."""
        self.record_password()
        if not self.password_file.exists() or not self.password():
            self.password_file.touch(0o600)
            self.password_file.write_text(f"{secrets.token_hex(16)}\n")
        (self.path / "stores").mkdir(0o700, exist_ok=True)
        return self._store_by_number(
            max((store.number for store in self._all_stores()), default=0) + 1
        )

    def stray_stores(self) -> list[Store]:
        """Return the stores that are neither current nor kept: unfinished or discarded ones."""
        kept = [self.current_or_none(), *self.earlier_stores()]
        return [store for store in self._all_stores() if store not in kept]

    def switch(self, current: Store | None, earlier: list[Store]) -> None:
        """Record, atomically, which store is current and which are kept."""
        state = {
            "format_version": FORMAT_VERSION,
            "current": current.number if current else None,
            "earlier": [store.number for store in earlier],
        }
        write_json(self.path / STATE_FILE, state)

    def _store_by_number(self, number: int) -> Store:
        # Neo4j refuses a path that has `..` in it.
        return Store(self.path.resolve() / "stores" / str(int(number)))

    def _all_stores(self) -> list[Store]:
        return [
            Store(entry) for entry in self.path.resolve().glob("stores/*") if entry.name.isdecimal()
        ]

    def _read_state(self) -> dict[str, Any]:
        """Return the content of the state file in the current format, or {} if there is none."""
        state_file = self.path / STATE_FILE
        if not state_file.is_file():
            return {}
        try:
            state = dict(json.loads(state_file.read_bytes()))
            version = int(state["format_version"])
        except (ValueError, TypeError, KeyError):
            raise CormelError(
                f"{state_file} is damaged: it has no readable format_version."
            ) from None
        if version > FORMAT_VERSION:
            raise CormelError(
                f"{self.path} has format version {version}, and this cormel-import knows only "
                f"{FORMAT_VERSION}. It is left alone: upgrade cormel-import."
            )
        if version == 1:
            state["earlier"] = [state["previous"]] if state.get("previous") else []
        return state

"""Run Neo4j's programs on this machine, from a folder of jars.

The first argument of each JVM is a *marker*: a system property that names its store. Any later
command can find a store's processes by it.
"""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import psutil

from cormel_import.neo4j.runtime import watchdog
from cormel_import.neo4j.runtime.protocol import STOP_SECONDS
from cormel_import.neo4j.store.plugins import plugin_folder, plugin_jars
from cormel_import.neo4j.store.settings import HEAP, read_settings
from cormel_import.neo4j.store.store import RuntimeChoice, Store
from cormel_import.neo4j.tuning.aot_cache import cache_options, make_cache
from cormel_import.neo4j.tuning.thread_priorities import wait_for_importer

_MARKER_PREFIX = "-Dcormel.store="
_HOME_OPTION = "--home-dir="
_POLLS_PER_SECOND = 20


@dataclass(frozen=True)
class LocalRuntime:
    """Serves as the `Runtime` that starts Java directly.

    Neo4j's launchers would only start a second JVM.
    """

    choice: RuntimeChoice
    java: Path
    lib: Path
    # Where to keep Java's ahead-of-time caches, if anywhere.
    caches: Path | None = None
    # An installation's folder with Neo4j Browser, if that is not among its jars.
    web: Path | None = None
    deprioritize_flushers: bool = True

    def listen_host(self, host: str) -> str:
        """Return `host` unchanged, since the server runs on this machine."""
        return host

    def admin(self, store: Store, arguments: list[str], folder: Path, heap: int, log: Path) -> int:
        """Run neo4j-admin in `folder`, and return its exit status."""
        arguments = [argument.replace("{home}", str(store.path)) for argument in arguments]
        main = ["org.neo4j.cli.AdminTool", *arguments]
        command = self._java_command(store, arguments[1], f"{heap >> 20}m", main)
        process = _spawn(store, command, folder, log)
        try:
            if self.deprioritize_flushers and arguments[1] == "import":
                return wait_for_importer(process)
            return process.wait()
        finally:
            process.kill()
            make_cache(command, exited_cleanly=process.wait() == 0)

    def launch(self, store: Store, hosts: dict[str, str]) -> None:
        """Start the server, and a watchdog that kills it if its folder is moved."""
        (store.path / "web").unlink(missing_ok=True)
        if self.web:
            (store.path / "web").symlink_to(self.web)
        heap = read_settings(store.conf).values[HEAP].rstrip("iBb")
        home = store.path.resolve()
        folders = [f"{_HOME_OPTION}{home}", f"--config-dir={home / 'conf'}"]
        main = [self._server_class(), *folders, "--console-mode"]
        command = self._java_command(store, "server", heap, main)
        # The server holds the pipe open, so the watchdog sees it close when the server ends.
        read_end, write_end = os.pipe()
        try:
            server = _spawn(store, command, home, store.log("console"), (write_end,))
            subprocess.run(
                [sys.executable, "-I", "-S", watchdog.__file__, str(server.pid), home],
                cwd=home,
                stdin=read_end,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        finally:
            os.close(read_end)
            os.close(write_end)

    def console(self, store: Store) -> str:
        """Return what the store's server has printed."""
        return console(store)

    def _java_command(self, store: Store, program: str, heap: str, main: list[str]) -> list[str]:
        """Return the command line that runs `main`, a class and its arguments."""
        options = [*read_settings(store.conf).jvm_options, f"-Xmx{heap}"]
        class_path = [self.lib / "*"]
        has_plugins = program == "server" and bool(plugin_jars(store))
        if has_plugins:
            # The server runs in the store, whose own path might hold Java's separator.
            class_path.append(plugin_folder(store) / "*")
        if self.caches and program in ("import", "server"):
            # A cache that was made under one user's options or plugins might fit no other run.
            is_standard = not (has_plugins or read_settings(store.user_conf).jvm_options)
            options += cache_options(self.caches, program, may_record=is_standard)
        jars = os.pathsep.join(map(str, class_path))
        return [str(self.java), _marker(store), *options, "-cp", jars, *main]

    def _server_class(self) -> str:
        """Return the server's main class, which was renamed during the calendar releases."""
        for jar in self.lib.glob(f"*neo4j-{self.choice.version}.jar"):
            with ZipFile(jar) as classes:
                if "org/neo4j/server/Neo4jCommunity.class" in classes.namelist():
                    return "org.neo4j.server.Neo4jCommunity"
        return "org.neo4j.server.CommunityEntryPoint"


def _spawn(
    store: Store, command: list[str], folder: Path, log: Path, inherited_fds: tuple[int, ...] = ()
) -> subprocess.Popen[bytes]:
    """Start a program in its own session, ignoring the user's NEO4J_* environment variables."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("NEO4J_")
    } | {
        "NEO4J_HOME": str(store.path),
        "NEO4J_CONF": str(store.conf.parent),
        # Java takes the encoding of file names from the locale.
        "LC_ALL": "C.UTF-8",
    }
    with log.open("wb") as output:
        return subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            pass_fds=inherited_fds,
        )


def console(store: Store) -> str:
    """Return what the store's server has printed, or nothing if that log has been deleted."""
    try:
        return store.log("console").read_text(errors="replace")
    except FileNotFoundError:
        return ""


def find_processes(store: Store) -> list[psutil.Process]:
    """Return the JVMs that are running on this store, whoever started them."""
    marker = _marker(store)
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if marker in (process.info["cmdline"] or ())[:2]
    ]


def kill_moved_servers(folder: Path) -> None:
    """Kill servers that were moved into or out of `folder`, without waiting for the watchdog."""
    folder = folder.resolve()
    killed = []
    for process in psutil.process_iter(["cmdline"]):
        command = process.info["cmdline"] or []
        homes = [
            Path(argument.removeprefix(_HOME_OPTION))
            for argument in command
            if argument.startswith(_HOME_OPTION)
        ]
        if homes and len(command) > 1 and command[1].startswith(_MARKER_PREFIX):
            with suppress(psutil.Error):
                current_home = Path(process.cwd())
                is_related = current_home.is_relative_to(folder) or homes[0].is_relative_to(folder)
                if is_related and not watchdog.is_same_folder(current_home, homes[0]):
                    watchdog.kill_moved(process.pid, current_home)
                    killed.append(process)
    _wait_for_exit(killed)


def stop_processes(store: Store, kill: bool) -> None:
    """Stop the store's JVMs: cleanly if possible, or at once with `kill`.

    A server that is killed loses nothing that it committed, but must recover when it next starts.
    """
    running = find_processes(store)
    commands = [process.info["cmdline"] for process in running]
    signals = [psutil.Process.kill] if kill else [psutil.Process.terminate, psutil.Process.kill]
    for signal in signals:
        for process in running:
            with suppress(psutil.NoSuchProcess):
                signal(process)
        running = _wait_for_exit(running)
        while commands:
            make_cache(commands.pop(), exited_cleanly=not kill and not running)


def _wait_for_exit(running: list[psutil.Process]) -> list[psutil.Process]:
    """Wait up to STOP_SECONDS for the processes to end, and return those that have not."""

    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess):
            # A JVM whose first thread has ended shows as a zombie while others still hold files.
            return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        return False

    for _ in range(STOP_SECONDS * _POLLS_PER_SECOND):
        _, remaining = psutil.wait_procs(running, 1 / _POLLS_PER_SECOND)
        running = [process for process in remaining if is_alive(process)]
        if not running:
            break
    return running


def _marker(store: Store) -> str:
    return f"{_MARKER_PREFIX}{store.identity}"

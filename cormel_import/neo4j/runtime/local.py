"""Run Neo4j's programs on this machine, from a folder of jars."""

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
from cormel_import.neo4j.tuning.thread_priorities import wait_with_flushers_yielding

_MARK, _HOME = "-Dcormel.store=", "--home-dir="


@dataclass(frozen=True)
class LocalRuntime:
    """Neo4j's launchers only start a second JVM, so we start that one ourselves."""

    choice: RuntimeChoice
    java: Path
    lib: Path
    # Where to keep Java's ahead-of-time caches, if anywhere.
    caches: Path | None = None
    # An installation's folder with Neo4j Browser, if that is not among its jars.
    web: Path | None = None
    flushers_yield: bool = True

    def listen_host(self, host: str) -> str:
        return host

    def admin(self, store: Store, arguments: list[str], folder: Path, heap: int, log: Path) -> int:
        arguments = [argument.replace("{home}", str(store.path)) for argument in arguments]
        main = ["org.neo4j.cli.AdminTool", *arguments]
        command = self._command(store, arguments[1], f"{heap >> 20}m", main)
        process = _spawn(store, command, folder, log)
        try:
            if self.flushers_yield and arguments[1] == "import":
                return wait_with_flushers_yielding(process)
            return process.wait()
        finally:
            process.kill()
            make_cache(command, whole=process.wait() == 0)

    def launch(self, store: Store, hosts: dict[str, str]) -> None:
        (store.path / "web").unlink(missing_ok=True)
        if self.web:
            (store.path / "web").symlink_to(self.web)
        heap, home = read_settings(store.conf).values[HEAP].rstrip("iBb"), store.path.resolve()
        folders = [f"{_HOME}{home}", f"--config-dir={home / 'conf'}"]
        main = [self._server_class(), *folders, "--console-mode"]
        command = self._command(store, "server", heap, main)
        watched, held = os.pipe()
        try:
            server = _spawn(store, command, home, store.log("console"), (held,))
            subprocess.run(
                [sys.executable, "-I", "-S", watchdog.__file__, str(server.pid), home],
                cwd=home,
                stdin=watched,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        finally:
            os.close(watched)
            os.close(held)

    def console(self, store: Store) -> str:
        return console(store)

    def _command(self, store: Store, program: str, heap: str, main: list[str]) -> list[str]:
        options = [*read_settings(store.conf).jvm_options, f"-Xmx{heap}"]
        class_path = [self.lib / "*"]
        has_plugins = program == "server" and bool(plugin_jars(store))
        if has_plugins:
            # The server runs in the store, whose own path might hold Java's separator.
            class_path.append(plugin_folder(store) / "*")
        if self.caches and program in ("import", "server"):
            # A cache that was made under one user's options or plugins might fit no other run.
            is_usual = not (has_plugins or read_settings(store.user_conf).jvm_options)
            options += cache_options(self.caches, program, may_record=is_usual)
        jars = os.pathsep.join(map(str, class_path))
        return [str(self.java), _mark(store), *options, "-cp", jars, *main]

    def _server_class(self) -> str:
        """The class was renamed during the calendar releases."""
        for jar in self.lib.glob(f"*neo4j-{self.choice.version}.jar"):
            with ZipFile(jar) as classes:
                if "org/neo4j/server/Neo4jCommunity.class" in classes.namelist():
                    return "org.neo4j.server.Neo4jCommunity"
        return "org.neo4j.server.CommunityEntryPoint"


def _spawn(
    store: Store, command: list[str], folder: Path, log: Path, held: tuple[int, ...] = ()
) -> subprocess.Popen[bytes]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NEO4J_")} | {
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
            pass_fds=held,
        )


def console(store: Store) -> str:
    """Return what the store's server has printed, or nothing if that log has been deleted."""
    try:
        return store.log("console").read_text(errors="replace")
    except FileNotFoundError:
        return ""


def processes(store: Store) -> list[psutil.Process]:
    """The JVMs at work on this store, found by their mark, whoever started them."""
    mark = _mark(store)
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())[:2]]


def kill_misplaced(folder: Path) -> None:
    """Do the watchdog's work without its delay, for servers that are, or once were, in `folder`."""
    folder, killed = folder.resolve(), []
    for process in psutil.process_iter(["cmdline"]):
        command = process.info["cmdline"] or []
        homes = [Path(word.removeprefix(_HOME)) for word in command if word.startswith(_HOME)]
        if homes and len(command) > 1 and command[1].startswith(_MARK):
            with suppress(psutil.Error):
                now = Path(process.cwd())
                is_related = now.is_relative_to(folder) or homes[0].is_relative_to(folder)
                if is_related and not watchdog.is_at(now, homes[0]):
                    watchdog.kill_moved(process.pid, now)
                    killed.append(process)
    _wait(killed)


def stop_processes(store: Store, kill: bool) -> None:
    """A server that is killed loses nothing that it committed, but must recover when it starts."""
    running = processes(store)
    commands = [process.info["cmdline"] for process in running]
    signals = [psutil.Process.kill] if kill else [psutil.Process.terminate, psutil.Process.kill]
    for signal in signals:
        for process in running:
            with suppress(psutil.NoSuchProcess):
                signal(process)
        running = _wait(running)
        while commands:
            make_cache(commands.pop(), whole=not kill and not running)


def _wait(running: list[psutil.Process]) -> list[psutil.Process]:
    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess):
            # A JVM whose first thread has ended shows as a zombie while others still hold files.
            return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        return False

    for _ in range(STOP_SECONDS * 20):
        if not (running := [p for p in psutil.wait_procs(running, 0.05)[1] if is_alive(p)]):
            break
    return running


def _mark(store: Store) -> str:
    return f"{_MARK}{store.identity}"

"""Run Neo4j's programs on this machine, from a folder of jars."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import psutil

from cormel_import.neo4j.class_archives import archive_options, keep_archive
from cormel_import.neo4j.runtime import STOP_SECONDS
from cormel_import.neo4j.settings import HEAP, JVM_OPTIONS, LOOPBACK, read_settings
from cormel_import.neo4j.store import RuntimeChoice, Store


@dataclass(frozen=True)
class LocalRuntime:
    """Neo4j's launchers only start a second JVM, so we start that one ourselves."""

    choice: RuntimeChoice
    java: Path
    lib: Path
    # Where to keep class archives, if anywhere.
    archives: Path | None = None
    listen_host = LOOPBACK

    def admin(self, store: Store, arguments: list[str], folder: Path, heap: int, log: Path) -> int:
        arguments = [argument.replace("{home}", str(store.path)) for argument in arguments]
        options = [f"-Xmx{heap >> 20}m", "org.neo4j.cli.AdminTool"]
        command = self._command(store, arguments[1], [*options, *arguments])
        process = _spawn(store, command, folder, log)
        try:
            return process.wait()
        finally:
            process.kill()
            keep_archive(command, whole=process.wait() == 0)

    def launch(self, store: Store) -> None:
        heap = read_settings(store.conf).values[HEAP].rstrip("iBb")
        folders = [f"--home-dir={store.path}", f"--config-dir={store.conf.parent}"]
        arguments = [f"-Xmx{heap}", self._server_class(), *folders, "--console-mode"]
        _spawn(store, self._command(store, "server", arguments), store.path, store.log("console"))

    def console(self, store: Store) -> str:
        return store.log("console").read_text(errors="replace")

    def _command(self, store: Store, program: str, arguments: list[str]) -> list[str]:
        command = [str(self.java), _mark(store), *read_settings(store.conf).jvm_options]
        if self.archives and program in ("import", "server"):
            command += archive_options(self.archives, program, [str(self.java), *JVM_OPTIONS])
        return [*command, "-cp", str(self.lib / "*"), *arguments]

    def _server_class(self) -> str:
        """The class was renamed during the calendar releases."""
        for jar in self.lib.glob(f"*neo4j-{self.choice.version}.jar"):
            with ZipFile(jar) as classes:
                if "org/neo4j/server/Neo4jCommunity.class" in classes.namelist():
                    return "org.neo4j.server.Neo4jCommunity"
        return "org.neo4j.server.CommunityEntryPoint"


def _spawn(store: Store, command: list[str], folder: Path, log: Path) -> subprocess.Popen[bytes]:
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
        )


def processes(store: Store) -> list[psutil.Process]:
    """The JVMs at work on this store, found by their mark, whoever started them."""
    mark = _mark(store)
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())[:2]]


def stop_processes(store: Store, kill: bool) -> None:
    """A server that is killed loses nothing that it committed, but must recover when it starts."""
    running = processes(store)
    commands = [process.info["cmdline"] for process in running]
    for signal in (psutil.Process.terminate, psutil.Process.kill)[kill:]:
        for process in running:
            with suppress(psutil.NoSuchProcess):
                signal(process)
        running = _wait(running)
        while commands:
            keep_archive(commands.pop(), whole=not kill and not running)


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
    return f"-Dcormel.store={store.identity}"

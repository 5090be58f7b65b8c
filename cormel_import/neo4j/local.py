"""Run Neo4j's programs on this machine, from a folder of jars."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from cormel_import.neo4j.settings import HEAP, read_settings
from cormel_import.neo4j.store import RuntimeChoice, Store

STOP_SECONDS = 300

_JVM_OPTIONS = (
    *(f"--add-opens=java.base/{p}=ALL-UNNAMED" for p in ("java.nio", "java.io", "sun.nio.ch")),
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
)


@dataclass(frozen=True)
class LocalRuntime:
    """Neo4j's launchers only start a second JVM, so we start that one ourselves."""

    choice: RuntimeChoice
    java: Path
    jars: tuple[Path, ...]

    def admin(self, store: Store, arguments: list[str], folder: Path, heap: int, log: Path) -> int:
        arguments = [argument.replace("{home}", str(store.path)) for argument in arguments]
        options = [f"-Xmx{heap >> 20}m", "-XX:+UseParallelGC"]
        process = self._java(store, [*options, "org.neo4j.cli.AdminTool", *arguments], folder, log)
        try:
            return process.wait()
        finally:
            process.kill()
            process.wait()

    def launch(self, store: Store) -> None:
        settings = read_settings(store.conf)
        is_lts = str(self.choice.version).startswith("5.")
        main = f"org.neo4j.server.{'CommunityEntryPoint' if is_lts else 'Neo4jCommunity'}"
        heap = settings.values[HEAP].rstrip("iBb")
        folders = [f"--home-dir={store.path}", f"--config-dir={store.conf.parent}"]
        arguments = [f"-Xmx{heap}", *settings.jvm_options, main, *folders, "--console-mode"]
        self._java(store, arguments, store.path, store.log("console"))

    def console(self, store: Store) -> str:
        return store.log("console").read_text(errors="replace")

    def _java(
        self, store: Store, arguments: list[str], folder: Path, log: Path
    ) -> subprocess.Popen[bytes]:
        class_path = os.pathsep.join(map(str, self.jars))
        environment = {k: v for k, v in os.environ.items() if not k.startswith("NEO4J_")} | {
            "NEO4J_HOME": str(store.path),
            "NEO4J_CONF": str(store.conf.parent),
            # Java takes the encoding of file names from the locale.
            "LC_ALL": "C.UTF-8",
        }
        with log.open("wb") as output:
            return subprocess.Popen(
                [self.java, _mark(store), *_JVM_OPTIONS, "-cp", class_path, *arguments],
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
    for signal in (psutil.Process.terminate, psutil.Process.kill)[kill:]:
        for process in running:
            with suppress(psutil.NoSuchProcess):
                signal(process)
        running = _wait(running)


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

"""Start a store's server on free loopback ports, and tell where a running one is."""

import re
import shutil
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from cormel_import.errors import CormelError, UnavailableError
from cormel_import.neo4j.runtime import WAITING
from cormel_import.neo4j.runtime import selection as runtimes
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store.memory import server_memory
from cormel_import.neo4j.store.plugins import PLUGIN_SETTINGS, blame_plugins, plugin_jars
from cormel_import.neo4j.store.settings import (
    BOLT,
    HTTP,
    LOOPBACK,
    Settings,
    read_settings,
    server_settings,
    write_settings,
)
from cormel_import.neo4j.store.store import Store
from cormel_import.neo4j.tuning.performance_settings import server_options
from cormel_import.progress import Progress

START_SECONDS = 1800
# A disk that is full cannot take the message that says so.
FULL_DISK_BYTES = 16 << 20
_STARTING = re.compile(r"INFO +Starting\.\.\.")
_STARTED = re.compile(r"INFO +Started\.")
_STOPPING = re.compile(r"INFO +(Neo4j Server shutdown initiated|Stopping\.\.\.)")
_OUT_OF_MEMORY = (
    r"(insufficient memory|Could not (reserve|allocate)|Failed to (reserve|allocate)"
    r"|OutOfMemoryError|Cannot allocate memory|Not enough space|unable to create native thread).*"
)


@dataclass(frozen=True)
class Ports:
    bolt: int = 7687
    http: int = 7474

    @property
    def uri(self) -> str:
        return f"bolt://{LOOPBACK}:{self.bolt}"

    @property
    def browser(self) -> str:
        return f"http://{LOOPBACK}:{self.http}/browser/"


def running_ports(store: Store, progress: Progress | None = None) -> Ports | None:
    """Return the server's ports, or None if it is stopped. Wait while it starts or stops."""
    deadline = time.monotonic() + START_SECONDS
    has_waited = False
    while runtimes.is_running(store):
        if _is_serving(store):
            return last_ports(store)
        if time.monotonic() > deadline:
            raise UnavailableError(
                f"Neo4j has been starting or stopping for {START_SECONDS // 60} minutes. Its logs "
                f"are in {store.path / 'logs'}, and `db stop` ends it."
            )
        if progress and not has_waited:
            progress.notice(WAITING)
        has_waited = True
        time.sleep(0.2)
    return None


def _is_serving(store: Store) -> bool:
    output = runtimes.console(store)
    if _STOPPING.search(output):
        return False
    if _STARTED.search(output):
        return True
    if _STARTING.search(output):
        return False
    # Either Java has printed nothing yet, or someone has emptied the log of a running server.
    host = read_settings(store.conf).host(BOLT).strip("[]")
    with suppress(OSError), socket.create_connection((host, last_ports(store).bolt), timeout=5):
        return True
    return False


def start(store: Store, runtime: Runtime, wanted: Ports | None = None) -> Ports:
    """Return when the server is ready: where the user's settings say, else on the wanted ports."""
    return _start(store, runtime, wanted or Ports(), read_settings(store.user_conf), {})


def start_aside(store: Store, runtime: Runtime, forced: dict[str, str]) -> Ports:
    """For our own use: on free loopback ports, and with `forced` over the user's settings."""
    return _start(store, runtime, Ports(0, 0), Settings({}, []), forced)


def _start(
    store: Store, runtime: Runtime, wanted: Ports, places: Settings, forced: dict[str, str]
) -> Ports:
    """`places` has any addresses that the server must listen on. It is never left half-started."""
    memory = server_memory(size := store.size())
    hosts = {name: places.host(name) for name in (BOLT, HTTP)}
    # Another program can take a port between our test of it and Neo4j's use of it.
    for attempt in (wanted, Ports(0, 0), Ports(0, 0)):
        free = free_ports(attempt)
        ports = Ports(places.port(BOLT) or free.bolt, places.port(HTTP) or free.http)
        addresses = {
            BOLT: f"{runtime.listen_host(hosts[BOLT])}:{ports.bolt}",
            HTTP: f"{runtime.listen_host(hosts[HTTP])}:{ports.http}",
        }
        defaults = server_settings(ports.bolt, ports.http, memory.heap, memory.off_heap)
        if plugin_jars(store):
            defaults |= PLUGIN_SETTINGS
        write_settings(store, memory.heap, defaults, server_options(size), addresses | forced)
        try:
            runtime.launch(store, hosts)
            if await_start(store, runtime):
                store.moved_file.unlink(missing_ok=True)
                return ports
        except BaseException:
            runtimes.stop(store, kill=True)
            raise
        output = runtime.console(store)
        runtimes.stop(store, kill=True)
        if "already in use" not in output:
            break
    cause = cause_in(output, store).rstrip(".")
    raise CormelError(f"Neo4j did not start: {cause}.{blame_plugins(store, output)}")


def cause_in(output: str, store: Store) -> str:
    """The line of a Java program's output that best says why it failed."""
    if shutil.disk_usage(store.path).free < FULL_DISK_BYTES:
        return f"No space left on the disk of {store.path}."
    if starved := re.search(_OUT_OF_MEMORY, output):
        return f"Java does not have enough memory ({starved[0].strip()[:200]})."
    # Neo4j's advice to pass `--verbose` is for its own command line, and names no cause.
    lines = [
        line.strip() for line in output.splitlines() if line.strip() and "--verbose" not in line
    ]
    for pattern in (r"No space left|File too large", r"^Caused by", r"ERROR|[Ee]rror|Exception"):
        if found := [line for line in lines if re.search(pattern, line) and line[:3] != "at "]:
            return found[-1][:600]
    return lines[-1][:600] if lines else "it printed nothing"


def await_start(store: Store, runtime: Runtime) -> bool:
    # Wait for Neo4j's `Started.` line, not for the port: a stranger may be listening there.
    deadline, polls = time.monotonic() + START_SECONDS, 0
    while not _STARTED.search(runtime.console(store)):
        polls += 1
        if time.monotonic() > deadline or (polls % 10 == 0 and not runtimes.is_running(store)):
            return False
        time.sleep(0.05)
    return True


def last_ports(store: Store) -> Ports:
    settings = read_settings(store.conf)
    return Ports(settings.port(BOLT) or Ports.bolt, settings.port(HTTP) or Ports.http)


def free_ports(wanted: Ports) -> Ports:
    found = []
    with ExitStack() as held:
        for port in (wanted.bolt, wanted.http):
            try:
                listener = socket.create_server((LOOPBACK, port))
            except OSError:
                listener = socket.create_server((LOOPBACK, 0))
            found.append(held.enter_context(listener).getsockname()[1])
    return Ports(*found)

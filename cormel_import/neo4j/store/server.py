"""Start a store's server on free loopback ports, and find the ports of a running one."""

import re
import shutil
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from cormel_import.errors import CormelError, UnavailableError
from cormel_import.neo4j.runtime import WAITING_NOTICE, selection
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store.memory import server_memory
from cormel_import.neo4j.store.plugins import PLUGIN_SETTINGS, describe_suspect_plugins, plugin_jars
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
from cormel_import.neo4j.tuning.performance_settings import server_jvm_options
from cormel_import.progress import Progress

START_SECONDS = 1800
# With less free space than this, the disk is taken to be full. Neo4j cannot log that itself.
FULL_DISK_BYTES = 16 << 20
_MAX_CAUSE_LENGTH = 600
_STARTING = re.compile(r"INFO +Starting\.\.\.")
_STARTED = re.compile(r"INFO +Started\.")
_STOPPING = re.compile(r"INFO +(Neo4j Server shutdown initiated|Stopping\.\.\.)")
_OUT_OF_MEMORY = (
    r"(insufficient memory|Could not (reserve|allocate)|Failed to (reserve|allocate)"
    r"|OutOfMemoryError|Cannot allocate memory|Not enough space|unable to create native thread).*"
)


@dataclass(frozen=True)
class Ports:
    """Holds a server's Bolt and HTTP ports. Neo4j's usual ones are the default, and 0 means any."""

    bolt: int = 7687
    http: int = 7474

    @property
    def uri(self) -> str:
        """Return the URI for drivers."""
        return f"bolt://{LOOPBACK}:{self.bolt}"

    @property
    def browser(self) -> str:
        """Return the URL of Neo4j Browser."""
        return f"http://{LOOPBACK}:{self.http}/browser/"


def running_ports(store: Store, progress: Progress | None = None) -> Ports | None:
    """Return the server's ports, or None if it is stopped. Wait while it starts or stops."""
    deadline = time.monotonic() + START_SECONDS
    has_waited = False
    while selection.is_server_running(store):
        if _is_serving(store):
            return last_ports(store)
        if time.monotonic() > deadline:
            raise UnavailableError(
                f"Neo4j has been starting or stopping for {START_SECONDS // 60} minutes. Its logs "
                f"are in {store.path / 'logs'}, and `db stop` ends it."
            )
        if progress and not has_waited:
            progress.notify(WAITING_NOTICE)
        has_waited = True
        time.sleep(0.2)
    return None


def _is_serving(store: Store) -> bool:
    """Return True if a running server has finished starting, and is not stopping."""
    output = selection.read_console(store)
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
    """Start the server and wait until it is ready, and return its ports.

    Addresses in the user's settings come first, then the `wanted` ports, then any free ones.
    """
    return _start(store, runtime, wanted or Ports(), read_settings(store.user_conf), {})


def start_private(store: Store, runtime: Runtime, forced: dict[str, str]) -> Ports:
    """Start the server for our own use: on free loopback ports, with `forced` settings on top."""
    return _start(store, runtime, Ports(0, 0), Settings({}, []), forced)


def _start(
    store: Store, runtime: Runtime, wanted: Ports, fixed_addresses: Settings, forced: dict[str, str]
) -> Ports:
    """Start the server, on any addresses in `fixed_addresses`. It is never left half-started."""
    size = store.size()
    memory = server_memory(size)
    hosts = {name: fixed_addresses.host(name) for name in (BOLT, HTTP)}
    # Another program can take a port between our test of it and Neo4j's use of it.
    for attempt in (wanted, Ports(0, 0), Ports(0, 0)):
        free = free_ports(attempt)
        ports = Ports(
            fixed_addresses.port(BOLT) or free.bolt, fixed_addresses.port(HTTP) or free.http
        )
        addresses = {
            BOLT: f"{runtime.listen_host(hosts[BOLT])}:{ports.bolt}",
            HTTP: f"{runtime.listen_host(hosts[HTTP])}:{ports.http}",
        }
        defaults = server_settings(ports.bolt, ports.http, memory.heap, memory.off_heap)
        if plugin_jars(store):
            defaults |= PLUGIN_SETTINGS
        write_settings(store, memory.heap, defaults, server_jvm_options(size), addresses | forced)
        try:
            runtime.launch(store, hosts)
            if await_start(store, runtime):
                store.moved_file.unlink(missing_ok=True)
                return ports
        except BaseException:
            selection.stop_server(store, kill=True)
            raise
        output = runtime.console(store)
        selection.stop_server(store, kill=True)
        if "already in use" not in output:
            break
    cause = find_failure_cause(output, store).rstrip(".")
    raise CormelError(f"Neo4j did not start: {cause}.{describe_suspect_plugins(store, output)}")


def find_failure_cause(output: str, store: Store) -> str:
    """Return the line of a Java program's output that best explains why it failed."""
    if shutil.disk_usage(store.path).free < FULL_DISK_BYTES:
        return f"No space left on the disk of {store.path}."
    if memory_error := re.search(_OUT_OF_MEMORY, output):
        return f"Java does not have enough memory ({memory_error[0].strip()[:200]})."
    # Neo4j's advice to pass `--verbose` is for its own command line, and names no cause.
    lines = [
        line.strip() for line in output.splitlines() if line.strip() and "--verbose" not in line
    ]
    for pattern in (r"No space left|File too large", r"^Caused by", r"ERROR|[Ee]rror|Exception"):
        if matching := [line for line in lines if re.search(pattern, line) and line[:3] != "at "]:
            return matching[-1][:_MAX_CAUSE_LENGTH]
    return lines[-1][:_MAX_CAUSE_LENGTH] if lines else "it printed nothing"


def await_start(store: Store, runtime: Runtime) -> bool:
    """Wait for a launched server. Return False if it exits or takes too long to start."""
    # Wait for Neo4j's `Started.` line, not for the port: another program may be listening there.
    deadline = time.monotonic() + START_SECONDS
    polls = 0
    while not _STARTED.search(runtime.console(store)):
        polls += 1
        if time.monotonic() > deadline or (
            polls % 10 == 0 and not selection.is_server_running(store)
        ):
            return False
        time.sleep(0.05)
    return True


def last_ports(store: Store) -> Ports:
    """Return the ports on which the store's server was last started."""
    settings = read_settings(store.conf)
    return Ports(settings.port(BOLT) or Ports.bolt, settings.port(HTTP) or Ports.http)


def free_ports(wanted: Ports) -> Ports:
    """Return the wanted ports, with a free one in place of any that is taken."""
    ports = []
    with ExitStack() as listeners:
        for port in (wanted.bolt, wanted.http):
            try:
                listener = socket.create_server((LOOPBACK, port))
            except OSError:
                listener = socket.create_server((LOOPBACK, 0))
            ports.append(listeners.enter_context(listener).getsockname()[1])
    return Ports(*ports)

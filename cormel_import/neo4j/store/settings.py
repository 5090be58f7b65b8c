"""Read and write Neo4j's settings: our defaults, with the user's on top."""

from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.neo4j.runtime.download import pinned_versions
from cormel_import.neo4j.store.store import Store
from cormel_import.neo4j.tuning.performance_settings import common_jvm_options, internal_settings

LOOPBACK = "127.0.0.1"
BOLT = "server.bolt.listen_address"
HTTP = "server.http.listen_address"
HEAP = "server.memory.heap.max_size"
PAGE_CACHE = "server.memory.pagecache.size"
JVM_OPTION = "server.jvm.additional"
# Enterprise and Desktop would choose the block format, which Community cannot open.
STORE_FORMAT = "aligned"

# Every program gets these, with or without tuning.
JVM_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    *(
        f"--add-opens=java.base/{package}=ALL-UNNAMED"
        for package in ("java.nio", "java.io", "sun.nio.ch")
    ),
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
)

_BASE_SETTINGS = {
    "server.default_listen_address": LOOPBACK,
    "server.default_advertised_address": LOOPBACK,
    "server.directories.import": "import",
    "dbms.usage_report.enabled": "false",
    "client.allow_telemetry": "false",
    "db.format": STORE_FORMAT,
    "db.tx_log.preallocate": "false",
    "db.tx_log.rotation.retention_policy": "keep_none",
    "db.store.files.preallocate": "false",
}
# An unknown setting stops Neo4j, and 5.26 does not know these.
_CALENDAR_RELEASE_SETTINGS = {
    "dbms.fleet_manager.enabled": "false",
    "server.fleet_discovery.enabled": "false",
    "server.http.x_forward.enabled": "false",
}


@dataclass(frozen=True)
class Settings:
    """Holds the content of a settings file.

    Only `server.jvm.additional` can be given more than once, so its values are in `jvm_options`.
    """

    values: dict[str, str]
    jvm_options: list[str]

    def names(self) -> list[str]:
        """Return the names of all the settings."""
        return [*self.values, JVM_OPTION] if self.jvm_options else list(self.values)

    def port(self, name: str) -> int | None:
        """Return the port of a listen address, or None if it has none."""
        port = self.values.get(name, "").rpartition(":")[2]
        return int(port) if port.isdecimal() else None

    def host(self, name: str) -> str:
        """Return the host of a listen address, which is `host:port`, `:port`, `host` or not set."""
        if name not in self.values:
            return LOOPBACK
        host = self.values[name].rpartition(":")[0] if self.port(name) else self.values[name]
        return host or self.values.get("server.default_listen_address", LOOPBACK)


def read_settings(path: Path) -> Settings:
    """Parse a file in the format of neo4j.conf, and refuse one that moves the data folders."""
    settings = Settings({}, [])
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise BadFileError(path, f"is not UTF-8 text at byte {error.start:,}") from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        name, equals, value = map(str.strip, line.partition("="))
        if not equals or not name:
            raise BadFileError(path, f"is malformed: line {number} is not of the form name=value")
        # If the data were elsewhere, a new database would be built over the old one.
        is_directory = name.startswith("server.directories.")
        if is_directory and name.split(".")[2] not in ("import", "plugins"):
            raise BadFileError(path, f"is refused: line {number} sets {name}, which --db decides")
        if name == JVM_OPTION:
            settings.jvm_options.append(value)
        else:
            settings.values[name] = value
    return settings


def server_settings(bolt: int, http: int, heap: int, page_cache: int) -> dict[str, str]:
    """Return the default settings of a server with these ports and sizes in bytes."""
    bolt_origins = f"ws://{LOOPBACK}:{bolt} ws://localhost:{bolt}"
    return {
        "server.bolt.advertised_address": f"{LOOPBACK}:{bolt}",
        "server.http.advertised_address": f"{LOOPBACK}:{http}",
        HEAP: f"{heap >> 20}m",
        PAGE_CACHE: f"{page_cache >> 20}m",
        # Browser asks third parties for scripts and fonts unless the page is forbidden to.
        "dbms.security.http_static_content_security_policy_header": (
            "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
            f"font-src 'self' data:; connect-src 'self' {bolt_origins}; frame-ancestors 'none'"
        ),
    }


def write_settings(
    store: Store,
    heap: int,
    defaults: dict[str, str],
    jvm_options: list[str],
    forced: dict[str, str],
) -> None:
    """Write the store's neo4j.conf. The user's settings override `defaults`, but not `forced`."""
    user = read_settings(store.user_conf)
    version = str(store.runtime_choice().version)
    values = _BASE_SETTINGS | internal_settings(version, heap) | _settings_for_version(version)
    values |= defaults | user.values | forced
    options = [*JVM_OPTIONS, *common_jvm_options(user.jvm_options), *jvm_options, *user.jvm_options]
    lines = ["# Written at every start. Put your own settings in a file, and pass it with --conf."]
    lines += [f"{name}={value}" for name, value in values.items()]
    lines += [f"{JVM_OPTION}={option}" for option in options]
    store.conf.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _settings_for_version(version: str) -> dict[str, str]:
    if version not in pinned_versions():
        # We cannot tell which settings this version knows, so it must ignore the others.
        return _CALENDAR_RELEASE_SETTINGS | {"server.config.strict_validation.enabled": "false"}
    return {} if version.startswith("5.") else _CALENDAR_RELEASE_SETTINGS

"""Run Neo4j's programs in the official Docker image.

The image's entrypoint script is bypassed. As root it would change the files' owner, and otherwise
it only writes settings, which we write ourselves. docs/runtimes.md lists what we assume.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.neo4j.runtime.protocol import STOP_SECONDS
from cormel_import.neo4j.store.plugins import plugin_folder, plugin_jars
from cormel_import.neo4j.store.settings import LOOPBACK, read_settings
from cormel_import.neo4j.store.store import RuntimeChoice, Store
from cormel_import.progress import Progress

LABEL = "cormel.store"
_HOME = Path("/var/lib/neo4j")


@dataclass(frozen=True)
class DockerRuntime:
    """Runs each of Neo4j's programs in a container, with the store's folders mounted."""

    choice: RuntimeChoice

    @property
    def image(self) -> str:
        """Return the name and tag of the image."""
        return f"neo4j:{self.choice.version}-community"

    def listen_host(self, host: str) -> str:
        """Return the address on which the server must listen inside its container."""
        # The engine forwards from `host` to the container's own network, not to its loopback.
        return "0.0.0.0"

    def fetch(self, progress: Progress) -> None:
        """Pull the image, unless it is present."""
        with _connect_to_engine() as engine:
            if not engine.images.list(self.image):
                with progress.stage(f"pull {self.image}"):
                    engine.images.pull(self.image)

    def admin(self, store: Store, arguments: list[str], folder: Path, heap: int, log: Path) -> int:
        """Run neo4j-admin in a container with `folder` mounted, and return its exit status."""
        command = ["neo4j-admin", *(argument.replace("{home}", "") for argument in arguments)]
        with _connect_to_engine() as engine:
            options = self.container(
                store, command, {"/files": folder}, _user_for(engine), HEAP_SIZE=f"{heap >> 20}m"
            )
            container = engine.containers.run(**options, working_dir="/files")
            try:
                status = int(container.wait()["StatusCode"])
                log.write_bytes(container.logs())
                return status
            finally:
                container.remove(force=True, v=True)

    def launch(self, store: Store, hosts: dict[str, str]) -> None:
        """Start the server in a new container, and publish its ports on `hosts`."""
        stop_containers(store, kill=True)
        settings = read_settings(store.conf)
        ports = {}
        for name, host in hosts.items():
            address = LOOPBACK if host == "localhost" else host.strip("[]")
            ports[f"{settings.port(name)}/tcp"] = (address, settings.port(name))
        folder = plugin_folder(store)
        plugins = {str(_HOME / folder): store.path / folder} if plugin_jars(store) else {}
        with _connect_to_engine() as engine:
            options = self.container(store, ["neo4j", "console"], plugins, _user_for(engine))
            engine.containers.run(**options, ports=ports)

    def console(self, store: Store) -> str:
        """Return what the store's server has printed."""
        return console(store)

    def container(
        self,
        store: Store,
        command: list[str],
        folders: dict[str, Path],
        user: str,
        **environment: str,
    ) -> dict[str, Any]:
        """Return the options of a container. `folders` has extra mounts, by their path in it."""
        from docker.types import Mount

        folders = {f"/{name}": store.path / name for name in ("data", "logs", "conf")} | folders
        return {
            "image": self.image,
            "entrypoint": ["tini", "-g", "--"],
            "command": command,
            "user": user,
            "environment": {"NEO4J_CONF": "/conf", **environment},
            "mounts": [
                Mount(target, str(path.absolute()), "bind") for target, path in folders.items()
            ],
            "labels": {LABEL: store.identity},
            "detach": True,
        }


def console(store: Store) -> str:
    """Return what the store's containers have printed."""
    with _connect_to_engine() as engine:
        return "".join(
            container.logs().decode(errors="replace") for container in _containers(engine, store)
        )


def has_container(store: Store) -> bool:
    """Return True if a container is running on this store."""
    with _connect_to_engine() as engine:
        return any(container.status == "running" for container in _containers(engine, store))


def stop_containers(store: Store, kill: bool) -> None:
    """Remove the store's containers, after a clean shutdown unless `kill` is set."""
    with _connect_to_engine() as engine:
        for container in _containers(engine, store):
            if not kill:
                container.stop(timeout=STOP_SECONDS)
            container.remove(force=True, v=True)


def container_user(info: dict[str, Any], user: int, group: int) -> str:
    """Return our `user:group` as a container sees it. A rootless engine maps us to root."""
    # Podman before 4.5 says so only in a field of its own.
    if info.get("Rootless") or "name=rootless" in (info.get("SecurityOptions") or ()):
        return "0:0"
    return f"{user}:{group}"


def _user_for(engine: Any) -> str:
    return container_user(engine.info(), os.getuid(), os.getgid())


def _containers(engine: Any, store: Store) -> list[Any]:
    filters = {"label": f"{LABEL}={store.identity}"}
    return list(engine.containers.list(all=True, filters=filters, ignore_removed=True))


@contextmanager
def _connect_to_engine() -> Iterator[Any]:
    require_extra("docker", "--docker", "docker")
    import docker

    try:
        with closing(docker.from_env()) as engine:
            yield engine
    except docker.errors.DockerException as error:
        raise CormelError(f"Docker cannot be used: {error}") from None

"""Find a store's plugins, copy them to the next store, and identify one that stops the server."""

import re
import shutil
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from cormel_import.neo4j.store.settings import read_settings
from cormel_import.neo4j.store.store import Store

# The procedures of Neo4j's own plugins that read its internals refuse to run without this.
PLUGIN_SETTINGS = {"dbms.security.procedures.unrestricted": "apoc.*,gds.*"}


def plugin_folder(store: Store) -> Path:
    """Return the folder of plugins as the settings name it, usually relative to the store."""
    return Path(read_settings(store.user_conf).values.get("server.directories.plugins", "plugins"))


def plugin_jars(store: Store) -> list[Path]:
    """Return the jars that the store's server loads as plugins."""
    return sorted((store.path / plugin_folder(store)).glob("*.jar"))


def copy_plugins(old: Store, new: Store) -> None:
    """Copy the plugins, and their settings in `conf/` such as `apoc.conf`, to the new store."""
    for folder in {Path("plugins"), plugin_folder(old), Path("conf")}:
        source = old.path / folder
        is_inside = not folder.is_absolute() and ".." not in folder.parts
        if is_inside and source.is_dir():
            shutil.copytree(
                source,
                new.path / folder,
                ignore=shutil.ignore_patterns(old.conf.name, old.user_conf.name),
                dirs_exist_ok=True,
            )


def describe_suspect_plugins(store: Store, output: str) -> str:
    """Return a sentence on the plugins that may have stopped a server, given what it printed."""
    jars = plugin_jars(store)
    if not jars:
        return ""
    dotted_names = set(re.findall(r"[\w$]+(?:\.[\w$]+)+", output.replace("/", ".")))
    culprits = [jar for jar in jars if jar.name in output or _is_involved(jar, dotted_names)]
    names = ", ".join(jar.name for jar in culprits or jars)
    claim = "The failure is in the plugin" if culprits else "The cause may be the plugin"
    return (
        f" {claim} {names}, in the store's {plugin_folder(store)}/. Remove it, or use a release "
        f"for Neo4j {store.runtime_choice().version} with all of its jars."
    )


def _is_involved(jar: Path, dotted_names: set[str]) -> bool:
    """Return True if the jar is damaged, or if one of `dotted_names` refers to a class in it."""
    try:
        with ZipFile(jar) as archive:
            classes = {name.removesuffix(".class").replace("/", ".") for name in archive.namelist()}
    except (BadZipFile, OSError):
        return True
    # A line of a stack trace has a method's name after that of its class.
    return any(name in classes or name.rpartition(".")[0] in classes for name in dotted_names)

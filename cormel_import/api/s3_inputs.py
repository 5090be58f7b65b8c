"""Let every command take `s3://` inputs: swap URLs for local copies, and back in what it says."""

import glob
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from cormel_import.errors import BadFileError, CormelError
from cormel_import.files import PathLike
from cormel_import.files.input_paths import is_bookkeeping
from cormel_import.files.lakes import refuse_lake_tables
from cormel_import.files.s3.mirror import Mirror, download, exists, local_path, match_in_mirror
from cormel_import.files.s3.urls import is_s3_url, refuse_other_schemes, shown_path, url_scheme
from cormel_import.options.base import split_annotation
from cormel_import.options.groups import ProgressOptions
from cormel_import.progress import Progress

ResultT = TypeVar("ResultT")

# Where a database may be named too, a URL of any other scheme is taken for one.
_SCHEMES_OF_FILES = ("abfs", "abfss", "az", "file", "ftp", "gs", "hdfs", "http", "https", "sftp")


def run_with_s3_inputs(function: Callable[[Any], ResultT], options: ProgressOptions) -> ResultT:
    """Call a command's function, with a mirror of S3 that lasts for as long as it reads."""
    progress = options.progress
    # A cluster's workers may see the current folder, but not this machine's /tmp.
    mirror = Mirror(progress, Path.cwd() if getattr(options, "scheduler", None) else None)
    with ExitStack() as cleanup:
        cleanup.callback(mirror.close)
        with mirror.in_use(), _naming_urls_in_errors(progress):
            result = function(_with_local_inputs(options))
        if mirror.root is None:
            return result
        if isinstance(result, Iterator):
            return cast(ResultT, _iterate(result, cleanup.pop_all(), progress))
        return cast(ResultT, _name_urls(result, progress))


def _iterate(items: Iterator[Any], cleanup: ExitStack, progress: Progress) -> Iterator[Any]:
    with cleanup, _naming_urls_in_errors(progress):
        yield from items


def _with_local_inputs(options: ProgressOptions) -> ProgressOptions:
    """Return the options with a path in the mirror in place of each URL of an input."""
    changes: dict[str, Any] = {}
    for name, declaration in options.declarations().items():
        reads = split_annotation(declaration)[1].reads
        value = getattr(options, name)
        is_one_path = isinstance(value, str | os.PathLike)
        if not reads or not (is_one_path or isinstance(value, list)):
            continue
        paths = [value] if is_one_path else value
        for path in paths:
            if reads != "paths or databases" or url_scheme(path) in _SCHEMES_OF_FILES:
                refuse_other_schemes(path)
        if not any(map(is_s3_url, paths)):
            continue
        if reads == "file":
            changes[name] = _download_file(value)
        else:
            changes[name] = [match for path in paths for match in _expand(path)]
    return replace(options, **changes) if changes else options


def _download_file(url: PathLike) -> Path:
    path = local_path(url)
    if not exists(path):
        raise BadFileError(path, "does not exist")
    if path.is_dir():
        raise BadFileError(path, "is a prefix, and one file is wanted")
    refuse_lake_tables([path.parent])
    download([path])
    return path


def _expand(argument: PathLike) -> list[PathLike]:
    """Return the paths that an argument means. No shell can expand a pattern in a URL."""
    if not is_s3_url(argument):
        return [argument]
    path = local_path(argument)
    if not glob.has_magic(os.fspath(argument)):
        return [path]
    matches = [
        match
        for match in match_in_mirror(path)
        if not any(map(is_bookkeeping, shown_path(match).split("/")))
    ]
    if not (matches or exists(path)):
        raise BadFileError(path, "matches nothing")
    return [*matches] or [path]


@contextmanager
def _naming_urls_in_errors(progress: Progress) -> Iterator[None]:
    try:
        yield
    except (CormelError, OSError) as error:
        if progress.aliases:
            error.args = _name_urls(error.args, progress)
            vars(error).update(_name_urls(vars(error), progress))
            if isinstance(error, OSError) and error.filename:
                error.filename = _name_urls(error.filename, progress)
        raise


def _name_urls(value: Any, progress: Progress) -> Any:
    """Return a result, or a part of one, with URLs in place of the paths of copies."""
    if isinstance(value, str | Path):
        text = progress.apply_aliases(str(value))
        return value if text == str(value) else text
    if type(value) in (list, tuple):
        return type(value)(_name_urls(item, progress) for item in value)
    if isinstance(value, Mapping):
        return {_name_urls(key, progress): _name_urls(value[key], progress) for key in value}
    if is_dataclass(value) and not isinstance(value, type):
        value = copy(value)
        for field in fields(value):
            object.__setattr__(value, field.name, _name_urls(getattr(value, field.name), progress))
    return value

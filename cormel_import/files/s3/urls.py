"""Recognise URLs among paths, and convert between an object's URL and the path of its copy.

The copy of `s3://bucket/key` is `<working folder>/s3:/bucket/key`. So any process can tell a
copy's URL from its path alone.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from cormel_import.errors import CormelError
from cormel_import.files import PathLike
from cormel_import.files.working_folders import PREFIX

ROOT_NAME = "s3:"

# `pathlib` leaves only one of the two slashes. Hadoop writes `s3a` and `s3n`.
_S3_SCHEME = re.compile(r"s3[an]?://?", re.IGNORECASE)
_ANY_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://|(gs|https?|abfss?|hdfs):/", re.IGNORECASE)
# A password as a setting, or after a user's name and before a host.
_PASSWORD = re.compile(
    r"(?:^|[\s;&?])(?:password|pwd) ?=|^(?:jdbc:)?[\w+]+:/*[^/]*@", re.IGNORECASE
)
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]*")
_COPY = re.compile(rf".*?/{re.escape(PREFIX)}[^/]+/files/{ROOT_NAME}/(.+)", re.DOTALL)


class ObjectName(NamedTuple):
    """Names an object, or a prefix without its final slash. A whole bucket has an empty key."""

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")

    @property
    def prefix(self) -> str:
        """Return what the keys below this name start with."""
        return f"{self.key}/" if self.key else ""


def is_s3_url(path: PathLike) -> bool:
    """Return True if a path is an `s3://` URL."""
    return bool(_S3_SCHEME.match(os.fspath(path)))


def url_scheme(path: PathLike) -> str | None:
    """Return the scheme of a URL in lower case, or None for a local path."""
    if is_s3_url(path):
        return "s3"
    match = _ANY_SCHEME.match(os.fspath(path))
    return (match[1] or match[2]).lower() if match else None


def may_hold_password(path: PathLike) -> bool:
    """Return True for what is no file, and looks like a database's address with a login."""
    text = os.fspath(path)
    return bool(_PASSWORD.search(text)) and not is_s3_url(text) and not Path(text).exists()


def refuse_other_schemes(path: PathLike) -> None:
    """Raise for a URL that is not S3's. The error omits the URL, which may hold a secret."""
    scheme = url_scheme(path)
    if scheme is None and may_hold_password(path):
        raise CormelError(
            "An input must be a local path or an s3:// URL, and not a database's login."
        )
    if scheme not in (None, "s3"):
        advice = "Name the path alone" if scheme == "file" else "Download the files, and name those"
        raise CormelError(
            f"A {scheme}:// URL cannot be read: an input is a local path or an s3:// URL. {advice}."
        )


def parse_s3_url(url: PathLike) -> ObjectName:
    """Split a URL into its bucket and its key. As in AWS's own tools, nothing in it is escaped."""
    text = os.fspath(url)
    bucket, _, key = _S3_SCHEME.sub("", text, count=1).partition("/")
    if not _BUCKET.fullmatch(bucket):
        raise CormelError(
            "An s3:// URL must start with the name of a bucket, as in s3://bucket/folder. "
            "Credentials come from AWS's variables and files, and an address from AWS_ENDPOINT_URL."
        )
    key = key.removesuffix("/")
    if key and not all(map(is_file_name, key.split("/"))):
        raise CormelError(f"{text} cannot be read: a part of its key is empty, `.` or `..`.")
    return ObjectName(bucket, key)


def is_file_name(name: str) -> bool:
    """Return True if a part of a key can be the name of a local file."""
    return name not in ("", ".", "..") and "\0" not in name


def original_of(path: Path) -> ObjectName | None:
    """Return the object or prefix of which a path is the copy, or None for any other path."""
    match = _COPY.fullmatch(str(path))
    if not match:
        return None
    bucket, _, key = match[1].partition("/")
    return ObjectName(bucket, key)


def shown_path(path: Path) -> str:
    """Return a path as the user knows it, which for a copy is its object's URL."""
    return str(original_of(path) or path)

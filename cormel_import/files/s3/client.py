"""List and download S3's objects with botocore, and turn its errors into messages."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

from cormel_import.errors import CormelError
from cormel_import.files.s3.access import AccessDeniedError, S3Access
from cormel_import.files.s3.urls import ObjectName
from cormel_import.progress import Progress

# A large object is fetched in ranges, since one connection is much slower than the network.
RANGE_BYTES = 16 << 20
_CONNECTIONS = 10
_READ_BYTES = 1 << 20
_CONNECT_SECONDS = 10
_DEFAULT_REGION = "us-east-1"
_LOGIN_IN_URL = re.compile(r"://[^/]*@")


class StoredObject(NamedTuple):
    """Represents an object as it was when it was listed."""

    name: ObjectName
    size: int
    etag: str


@dataclass
class Listing:
    """Holds what lies directly below a prefix, by the last part of its name."""

    objects: dict[str, StoredObject] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)


class _Range(NamedTuple):
    stored: StoredObject
    start: int
    target: Path


class S3Client:
    """Talks to S3 with the credentials that AWS's variables and files give, or else with none."""

    def __init__(self, first_name: ObjectName) -> None:
        """Find the credentials. An error names `first_name` as what cannot be read."""
        self._credentials = None
        is_public = os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("1", "true", "yes")
        with self._reporting_errors(first_name):
            session = botocore.session.get_session()
            if not is_public:
                self._credentials = session.get_credentials()
            config = Config(
                signature_version=None if self._credentials else UNSIGNED,
                connect_timeout=_CONNECT_SECONDS,
                max_pool_connections=_CONNECTIONS,
                retries={"mode": "standard"},
            )
            # AWS's own tools read this variable, and botocore does not.
            region = os.environ.get("AWS_REGION") or None
            try:
                self._client = session.create_client("s3", region, config=config)
            except ValueError:
                raise CormelError(
                    f"{first_name} cannot be read: AWS_ENDPOINT_URL, or the profile's "
                    "endpoint_url, is not a URL such as https://s3.example:9000."
                ) from None

    def close(self) -> None:
        """Close the connections."""
        self._client.close()

    def find(self, name: ObjectName) -> StoredObject | None:
        """Return the object of this name, or None if there is none."""
        with self._reporting_errors(name):
            try:
                head = self._client.head_object(Bucket=name.bucket, Key=name.key)
            except ClientError as error:
                if _status(error) == 404:
                    return None
                raise
        return StoredObject(name, head["ContentLength"], head["ETag"])

    def has_keys_below(self, name: ObjectName) -> bool:
        """Return True if the name is a prefix of any key, as a folder is of its files."""
        with self._reporting_errors(name):
            page = self._client.list_objects_v2(Bucket=name.bucket, Prefix=name.prefix, MaxKeys=1)
        return bool(page.get("Contents"))

    def list_folder(self, name: ObjectName, start: str = "") -> Listing:
        """List the objects and folders directly below a prefix whose names have this start."""
        listing = Listing()
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=name.bucket, Prefix=name.prefix + start, Delimiter="/"
        )
        with self._reporting_errors(name):
            for page in pages:
                for item in page.get("CommonPrefixes", ()):
                    listing.folders.add(item["Prefix"].removeprefix(name.prefix)[:-1])
                for item in page.get("Contents", ()):
                    # Some tools mark a folder with an empty object whose key ends in a slash.
                    if not item["Key"].endswith("/"):
                        listing.objects[item["Key"].removeprefix(name.prefix)] = StoredObject(
                            ObjectName(name.bucket, item["Key"]), item["Size"], item["ETag"]
                        )
        return listing

    def download(self, objects: Mapping[Path, StoredObject], progress: Progress) -> None:
        """Copy each object to its path. Raise if one is no longer as it was listed."""
        ranges: list[_Range] = []
        for target, stored in objects.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch()
            ranges += (_Range(stored, at, target) for at in range(0, stored.size, RANGE_BYTES))
        stop = threading.Event()
        # This pool's threads are daemons, so a stalled connection cannot delay Ctrl-C.
        with progress.stage("download", len(ranges)), ThreadPool(_CONNECTIONS) as pool:
            try:
                for _ in pool.imap_unordered(lambda part: self._copy_range(part, stop), ranges):
                    progress.advance()
            finally:
                stop.set()

    def access(self, name: ObjectName) -> S3Access:
        """Return what another library needs to reach the bucket as this client does."""
        with self._reporting_errors(name):
            try:
                response = self._client.head_bucket(Bucket=name.bucket)
            except ClientError as error:
                # A refusal names the bucket's region too.
                response = error.response
            keys = self._credentials.get_frozen_credentials() if self._credentials else None
        headers = response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
        region = headers.get("x-amz-bucket-region") or self._client.meta.region_name
        endpoint = self._client.meta.endpoint_url
        is_standard = endpoint in (
            "https://s3.amazonaws.com",
            f"https://s3.{self._client.meta.region_name}.amazonaws.com",
        )
        return S3Access(
            region=_DEFAULT_REGION if region in (None, "aws-global") else region,
            endpoint=None if is_standard else endpoint,
            key_id=keys and keys.access_key,
            secret=keys and keys.secret_key,
            token=keys and keys.token,
        )

    def _copy_range(self, part: _Range, stop: threading.Event) -> None:
        name = part.stored.name
        end = min(part.start + RANGE_BYTES, part.stored.size)
        if stop.is_set():
            return
        # This mode makes no file, so a late thread adds none to a folder that is being deleted.
        with self._reporting_errors(name), part.target.open("r+b") as stream:
            response = self._client.get_object(
                Bucket=name.bucket,
                Key=name.key,
                IfMatch=part.stored.etag,
                Range=f"bytes={part.start}-{end - 1}",
            )
            with closing(response["Body"]) as body:
                # Not every store that speaks S3's protocol heeds `IfMatch`.
                if response["ETag"].strip('"') != part.stored.etag.strip('"'):
                    raise _changed(name)
                stream.seek(part.start)
                while not stop.is_set() and (data := body.read(_READ_BYTES)):
                    stream.write(data)
            if stream.tell() != end and not stop.is_set():
                raise _changed(name)

    @contextmanager
    def _reporting_errors(self, name: ObjectName) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            raise self._explain_refusal(name, error) from None
        except (BotoCoreError, HTTPError) as error:
            raise CormelError(f"{name} cannot be read: {_describe_failure(error)}.") from None

    def _explain_refusal(self, name: ObjectName, error: Any) -> CormelError:
        """Word an error response. Only its code is shown, since its text may quote a key."""
        code = error.response.get("Error", {}).get("Code") or _status(error)
        if code == "NoSuchBucket":
            return CormelError(f"{name} cannot be read: there is no bucket {name.bucket}.")
        if error.operation_name == "GetObject" and _status(error) in (404, 412, 416):
            return _changed(name)
        if _status(error) in (401, 403):
            advice = (
                "Check the credentials and their rights, or for a public bucket set "
                "AWS_NO_SIGN_REQUEST=true"
                if self._credentials
                else "No credentials were sent: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY"
            )
            return AccessDeniedError(f"{name} cannot be read: access is denied ({code}). {advice}.")
        return CormelError(f"{name} cannot be read: {error.operation_name} failed with {code}.")


def _status(error: Any) -> int | None:
    status: int | None = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


def _changed(name: ObjectName) -> CormelError:
    return CormelError(
        f"{name} was changed or deleted while it was being read. Run the command again."
    )


def _describe_failure(error: Exception) -> str:
    is_cut_off = type(error).__name__ in ("ResponseStreamingError", "IncompleteReadError")
    if is_cut_off or isinstance(error, HTTPError):
        return "the connection was lost"
    # Such a message quotes the header, which has the key or the session's token.
    if "header" in str(error).lower() and type(error).__name__ == "HTTPClientError":
        return "the credentials have a character that cannot be sent, such as a line break"
    # The rest of a message is the request's query, or what a credential program has printed.
    start = str(error).partition("\n")[0].partition("?")[0]
    return _LOGIN_IN_URL.sub("://", start).replace('"', "").rstrip(". ")

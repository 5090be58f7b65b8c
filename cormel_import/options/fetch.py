"""Declare the options of `fetch events` and `fetch traces`."""

from collections.abc import Collection, Sequence
from dataclasses import field
from typing import Annotated

from cormel_import.choices import TimeOrDuration, TraceBackendName
from cormel_import.errors import CormelError
from cormel_import.files import PathLike
from cormel_import.options import groups
from cormel_import.options.base import Option

# The header in which each trace store takes its tenant.
TENANT_HEADERS = {"jaeger": "x-tenant", "tempo": "X-Scope-OrgID"}


class FetchOptions(groups.ProgressOptions):
    """Names a server, the time window to fetch from it, and the folder to write."""

    url: Annotated[str, Option("URL", "The server's address, without credentials.")] = field(
        kw_only=False
    )
    since: Annotated[
        TimeOrDuration,
        Option(
            "--since TIME",
            "The window's start: 09:30 (in UTC), ISO 8601, or a duration back from now, as 15min.",
        ),
    ]
    until: Annotated[
        TimeOrDuration | None,
        Option("--until TIME", "The window's end, which is not included.  [default: now]"),
    ] = None
    out: Annotated[PathLike, Option("--out DIR", "The folder to write.")]
    replace: Annotated[
        bool, Option("--replace", "Start anew, and replace an earlier fetch in the folder.")
    ] = False
    ca_file: Annotated[
        PathLike | None,
        Option("--ca-file FILE", "Trust the certificate authority in this PEM file."),
    ] = None
    headers: Annotated[
        Sequence[str],
        Option("--header HEADER", "Send 'Name: value' with each request. May be repeated."),
    ] = ()
    timeout: Annotated[
        int, Option("--timeout SECONDS", "Give a request up after this much silence.", minimum=1)
    ] = 60
    retries: Annotated[
        int, Option("--retries N", "Repeat a request this often if it fails.", minimum=0)
    ] = 6


class FetchEvents(FetchOptions):
    """Fetch every event of a time window from Elasticsearch or OpenSearch.

    Credentials come from ELASTICSEARCH_USERNAME and ELASTICSEARCH_PASSWORD, ELASTICSEARCH_API_KEY
    or ELASTICSEARCH_TOKEN. With _FILE added, each names a file. An incomplete fetch exits with 7.

    Example: cormel-import fetch events http://es:9200 --index 'fum-*' --since 15min --out incident
    """

    index: Annotated[str, Option("--index PATTERN", "The indices, aliases or data streams.")]
    query: Annotated[
        str | None,
        Option("--query QUERY", "Take only what matches this, in Lucene's syntax or as JSON."),
    ] = None
    time_field: Annotated[
        str, Option("--time-field NAME", "The date field that has an event's time.")
    ] = "@timestamp"


class FetchTraces(FetchOptions):
    """Fetch every trace that starts in a time window from Jaeger, Zipkin or Tempo.

    Credentials come from JAEGER_USERNAME and JAEGER_PASSWORD, JAEGER_API_KEY or JAEGER_TOKEN, and
    likewise for ZIPKIN and TEMPO. With _FILE added, each names a file. An incomplete fetch exits
    with 7.

    Example: cormel-import fetch traces http://jaeger:16686 --backend jaeger --since 15min --out now
    """

    backend: Annotated[TraceBackendName, Option("--backend NAME", "jaeger, zipkin or tempo.")]
    services: Annotated[
        Sequence[str],
        Option("--service NAME", "Take those that reach any of these services. May be repeated."),
    ] = ()
    tenant: Annotated[str | None, Option("--tenant ID", "The tenant, in Jaeger or Tempo.")] = None
    max_traces: Annotated[
        int, Option("--max-traces N", "Keep only the earliest N traces.", minimum=1)
    ] = 1_000_000
    connections: Annotated[
        int, Option("--connections N", "Send at most this many requests at once.", minimum=1)
    ] = 4

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse a tenant for a store that has none."""
        super().check_combination(used)
        if self.tenant and self.backend not in TENANT_HEADERS:
            raise CormelError(
                "Zipkin has no tenants. If a proxy before it wants a header, pass --header."
            )

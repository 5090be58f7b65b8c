"""Implement `fetch events` and `fetch traces`, which copy a time window from a server to files."""

from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from cormel_import.api.command import command
from cormel_import.fetching.credentials import read_credentials
from cormel_import.fetching.events.fetcher import EventFetcher
from cormel_import.fetching.events.search import EventSearch, parse_query
from cormel_import.fetching.jobs import FetchJob
from cormel_import.fetching.runs import run_fetch
from cormel_import.fetching.server import Server, check_ca_file, parse_headers, parse_url
from cormel_import.fetching.traces.fetcher import TraceFetcher
from cormel_import.formats.text.hosts import LOOPBACK_HOSTS
from cormel_import.options.fetch import TENANT_HEADERS, FetchEvents, FetchOptions, FetchTraces
from cormel_import.results.fetch import FetchResult


@command
def fetch_events(options: FetchEvents) -> FetchResult:
    """Fetch every event of a time window from Elasticsearch or OpenSearch into the folder `out`.

    An incomplete fetch raises no error, so look at the result's `complete`.
    """
    index = ",".join(name.strip() for name in options.index.split(","))
    search = EventSearch(index, options.time_field, parse_query(options.query))
    filters = {"index": index, "time_field": options.time_field, "query": options.query}
    return run_fetch(
        FetchJob(
            kind="events",
            # Each page needs the one before it, so more connections would not help.
            server=_server(options, "Elasticsearch", [], connections=1),
            filters=filters,
            since=options.since,
            until=options.until,
            new_fetcher=partial(EventFetcher, search, options.progress),
            out=Path(options.out),
            replace=options.replace,
            progress=options.progress,
        )
    )


@command
def fetch_traces(options: FetchTraces) -> FetchResult:
    """Fetch every trace that starts in a time window from Jaeger, Zipkin or Tempo into `out`.

    An incomplete fetch raises no error, so look at the result's `complete`.
    """
    services = sorted(set(options.services))
    tenant = options.tenant
    tenant_headers = [f"{TENANT_HEADERS[options.backend]}: {tenant}"] if tenant else []
    filters = {"backend": options.backend, "services": ", ".join(services), "tenant": tenant}
    return run_fetch(
        FetchJob(
            kind="traces",
            server=_server(options, options.backend.title(), tenant_headers, options.connections),
            filters=filters,
            since=options.since,
            until=options.until,
            new_fetcher=partial(
                TraceFetcher, options.backend, services, options.max_traces, options.progress
            ),
            out=Path(options.out),
            replace=options.replace,
            progress=options.progress,
            max_traces=options.max_traces,
        )
    )


def _server(
    options: FetchOptions, product: str, tenant_headers: list[str], connections: int
) -> Server:
    credentials = read_credentials(product.upper())
    url = parse_url(options.url, credentials)
    is_exposed = url.startswith("http:") and urlsplit(url).hostname not in LOOPBACK_HOSTS
    if credentials.headers and is_exposed:
        options.progress.notify(
            f"The credentials go to {url} unencrypted. Use https:// if you can."
        )
    return Server(
        product=product,
        url=url,
        credentials=credentials,
        headers=parse_headers([*options.headers, *tenant_headers], credentials),
        ca_file=check_ca_file(options.ca_file),
        connections=connections,
        retries=options.retries,
        timeout_seconds=options.timeout,
    )

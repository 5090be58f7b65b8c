"""The `messages` commands."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import cormel_import
from cormel_import.cli import feed_summaries as summaries
from cormel_import.cli import options as o
from cormel_import.cli.terminal import run

commands = typer.Typer(help="Graph messages, from files or RabbitMQ.", no_args_is_help=True)

Db = Annotated[
    Path | None,
    Option("--db", metavar="DIR", help="The database folder.  [default: NEO4J_HOST, or cormel-db]"),
]


@commands.command()
def load(
    files: o.Files,
    db: Db = None,
    uri: o.Uri = None,
    database: o.Database = None,
    batch_size: Annotated[
        int, Option("--batch-size", min=1, metavar="N", help="Messages per transaction.")
    ] = 5_000,
    rejects: o.Rejects = None,
    as_json: o.Json = False,
) -> None:
    """Apply files of messages, as JSON Lines or a JSON list, to a running database."""
    result = run(cormel_import.messages_load, locals(), summaries.messages_loaded)
    raise typer.Exit(o.SET_ASIDE if result.rejected.count else 0)


@commands.command()
def consume(
    db: Db = None,
    uri: o.Uri = None,
    database: o.Database = None,
    metrics: Annotated[
        bool, Option("--metrics", help="Serve /health and /metrics on loopback.")
    ] = False,
    until_empty: Annotated[
        bool, Option("--until-empty", help="Stop when the queue is empty.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Apply messages from RabbitMQ, until SIGTERM or Ctrl-C."""
    run(cormel_import.messages_consume, locals() | {"stop": _stop_signal()}, summaries.consumed)


@commands.command()
def publish(
    count: Annotated[int, Argument(metavar="N", min=1, help="How many.")], as_json: o.Json = False
) -> None:
    """Publish synthetic test messages."""
    run(
        cormel_import.messages_publish,
        locals(),
        lambda r: [f"Published {r.published:,} to {r.queue}."],
    )


@commands.command()
def purge(
    db: Db = None, uri: o.Uri = None, database: o.Database = None, as_json: o.Json = False
) -> None:
    """Delete the nodes of test messages."""
    run(cormel_import.messages_purge, locals(), lambda r: [f"Test nodes deleted: {r.deleted:,}."])


def _stop_signal() -> threading.Event:
    stop = threading.Event()
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: stop.set())
    return stop

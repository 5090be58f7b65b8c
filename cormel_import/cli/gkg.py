"""The `gkg` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import cormel_import
from cormel_import.cli import feed_summaries as summaries
from cormel_import.cli import options as o
from cormel_import.cli.terminal import run

commands = typer.Typer(
    help="GDELT's Global Knowledge Graph, as Neo4j or RDF.", no_args_is_help=True
)


@commands.command()
def load(
    files: o.Files,
    db: o.Db = o.DEFAULT_DB,
    replace: o.Replace = False,
    append: Annotated[bool, Option("--append", help="Add to the running database.")] = False,
    uri: o.Uri = None,
    database: o.Database = None,
    neo4j_version: o.Neo4jVersion = None,
    neo4j_home: o.Neo4jHome = None,
    docker: o.Docker = False,
    rejects: o.Rejects = None,
    as_json: o.Json = False,
) -> None:
    """Load GKG 2.1 files into Neo4j."""
    result = run(cormel_import.gkg_load, locals(), summaries.gkg_graph)
    raise typer.Exit(o.SET_ASIDE if result.rejected.count else 0)


@commands.command()
def build_csv(
    files: o.Files,
    out: o.CsvFolder = Path("import"),
    gzip: o.Gzip = False,
    rejects: o.Rejects = None,
    as_json: o.Json = False,
) -> None:
    """Write the CSVs for neo4j-admin."""
    result = run(cormel_import.gkg_build_csv, locals(), summaries.gkg_graph)
    raise typer.Exit(o.SET_ASIDE if result.rejected.count else 0)


@commands.command()
def rdf(
    files: o.Files,
    out: Annotated[Path | None, Option("--out", metavar="FILE", help="A .nt or .ttl file.")] = None,
    endpoint: Annotated[
        str | None, Option("--endpoint", metavar="URL", help="A SPARQL Update endpoint to load.")
    ] = None,
    graph: Annotated[
        str, Option("--graph", metavar="IRI", help="The named graph there.")
    ] = "urn:gkg:graph",
    graph_store: Annotated[
        bool, Option("--graph-store", help="The endpoint speaks the Graph Store Protocol.")
    ] = False,
    rejects: o.Rejects = None,
    as_json: o.Json = False,
) -> None:
    """Write the graph as RDF, or load a triple store."""
    result = run(cormel_import.gkg_rdf, locals(), summaries.gkg_rdf)
    raise typer.Exit(o.SET_ASIDE if result.rejected.count else 0)

"""Fill the report's template. Every value is escaped; the drawings are SVG that lxml wrote."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cormel_import.drawing.shapes import Picture
from cormel_import.drawing.svg import as_svg
from cormel_import.graph.tables import GraphPart
from cormel_import.report import charts, figures
from cormel_import.report.features import Feature
from cormel_import.report.findings import Finding
from cormel_import.sources.cormel.calls import TREE, Traces


def render(
    result: Any,
    graph: GraphPart,
    traces: Traces,
    found: list[tuple[Finding, Feature]],
    events: dict[str, Any],
) -> str:
    judged = traces.with_status()
    trees = traces.trees.rows_by_key(TREE, named=True, unique=True)
    environment = Environment(
        loader=PackageLoader("cormel_import.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"n": "{:,}".format, "svg": _inline}
    return environment.get_template("report.html").render(
        result=result,
        examples=[
            [
                (trees[tree], figures.tree_picture(graph, traces, tree, feature.service))
                for tree in figures.example_trees(judged, feature)
            ]
            for _, feature in found
        ],
        service_map=charts.service_map(judged),
        most_calls=figures.MOST_CALLS,
        scale=charts.SCALE,
        most_services=charts.MOST_SERVICES,
        timeline=charts.timeline(judged),
        silhouettes=figures.silhouettes(traces),
        event_tables=events,
    )


def _inline(picture: Picture, title: str) -> Markup:
    return Markup(as_svg(picture, title))

"""Describe traces as a picture needs them: nodes and edges, with a style for each node."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple

import polars as pl

from cormel_import.choices import PaletteName, TraceNoun


class NodeKind(Enum):
    """Says what a node is to its trace. Hops and details are drawn small, close to their call."""

    ROOT = "root"
    CALL = "call"
    HOP = "hop"
    DETAIL = "detail"


@dataclass(frozen=True)
class NodeStyle:
    """Says how the nodes of one role are drawn."""

    # The text of the legend.
    meaning: str
    kind: NodeKind
    shape: Literal["ellipse", "rectangle", "diamond"]
    # The width, relative to that of an ordinary call.
    size: float
    colour: str
    failed: bool = False


class Palette(NamedTuple):
    """Holds the colours of a picture's nodes."""

    failed: str
    failed_root: str
    ok: str
    call: str
    root: str
    hop: str


PALETTES: dict[PaletteName, Palette] = {
    "default": Palette("#d53e00", "#f0a078", "#56a8dc", "#b4bcc6", "#6b7785", "#dfe3e8"),
    "classic": Palette("#9acd32", "#da70d6", "#4169e1", "#00ffff", "#da70d6", "#ffa500"),
}


@dataclass(frozen=True)
class StyledTraces:
    """Holds the nodes and edges of some traces, ready to be laid out. Traces may share nodes."""

    # Row i has the ID i, a `role` that is a key of `styles`, and the `name` to show.
    nodes: pl.DataFrame
    # START, END and TRACE_KEY, sorted by START and then in the order in which children are drawn.
    edges: pl.DataFrame
    # A row for each root, with ID, KEY, TRACE_KEY, `status`, `failed` and the `aliases`.
    roots: pl.DataFrame
    styles: dict[str, NodeStyle]
    # Further columns of `roots` by which a user may name a trace.
    aliases: tuple[str, ...] = ()
    noun: TraceNoun = "tree"

    def is_of_kind(self, *kinds: NodeKind) -> pl.Expr:
        """Return a test on `nodes` for those of the given kinds."""
        roles = [role for role, style in self.styles.items() if style.kind in kinds]
        return pl.col("role").is_in(roles)

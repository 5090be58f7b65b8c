"""Trees as a picture needs them: what each node is, and the words and colours to show it in."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import polars as pl

from cormel_import.errors import CormelError


class NodeKind(Enum):
    """What a node is to its tree. Hops and details are small, and stand close to their call."""

    ROOT = "root"
    CALL = "call"
    HOP = "hop"
    DETAIL = "detail"


@dataclass(frozen=True)
class NodeStyle:
    """`shape` is `ellipse`, `rectangle` or `diamond`, and `size` its width in layout units."""

    meaning: str
    kind: NodeKind
    shape: str
    size: float
    colour: str
    failed: bool = False


class Palette(NamedTuple):
    failed: str
    failed_root: str
    ok: str
    call: str
    root: str
    hop: str


PALETTES = {
    "default": Palette("#d53e00", "#f0a078", "#56a8dc", "#b4bcc6", "#6b7785", "#dfe3e8"),
    "classic": Palette("#9acd32", "#da70d6", "#4169e1", "#00ffff", "#da70d6", "#ffa500"),
}


def find_palette(name: str) -> Palette:
    if name not in PALETTES:
        raise CormelError(f"There is no palette {name!r}: choose from {', '.join(PALETTES)}.")
    return PALETTES[name]


@dataclass(frozen=True)
class StyledTraces:
    """Row i of `nodes` has the ID i, a `role` that `looks` has, and a `name`.

    `edges` has START, END and TREE, by start and there in the order of drawing. Trees may share
    nodes. `roots` has ID, KEY, TREE, `status` and `failed`, and the `aliases`: further columns by
    which a user may name a tree.
    """

    nodes: pl.DataFrame
    edges: pl.DataFrame
    roots: pl.DataFrame
    styles: dict[str, NodeStyle]
    aliases: tuple[str, ...] = ()
    # What users of the source call a tree.
    noun: str = "tree"

    def is_of_kind(self, *parts: NodeKind) -> pl.Expr:
        return pl.col("role").is_in(
            [role for role, look in self.styles.items() if look.kind in parts]
        )

"""How each role of node looks. The default tells failure by shape, size and darkness too."""

from dataclasses import dataclass

from cormel_import.errors import CormelError
from cormel_import.sources.cormel.model import A, E, H, T, U

FAILED_T, FAILED_U, OK_T = f"failed {T}", f"failed {U}", f"OK {T}"
EDGE, FAINT_EDGE, HIGHLIGHT = "#8c8c8c", "#d3d3d3", "#000000"


@dataclass(frozen=True)
class Look:
    """`shape` is `ellipse`, `rectangle` or `diamond`, and `size` its width in layout units."""

    meaning: str
    colour: str
    shape: str = "ellipse"
    size: float = 1.0


def _palette(*colours: str) -> dict[str, Look]:
    forms = {
        FAILED_T: ("failed transaction", "diamond", 1.8),
        FAILED_U: ("root of a failed tree", "rectangle", 1.0),
        OK_T: ("transaction, OK", "ellipse", 1.0),
        T: ("transaction", "ellipse", 1.0),
        U: ("root (U)", "rectangle", 0.9),
        H: ("hop", "ellipse", 0.55),
        A: ("A segment", "rectangle", 0.55),
        E: ("E segment", "diamond", 0.7),
        "Error": ("error", "diamond", 0.7),
        "Warning": ("warning", "rectangle", 0.55),
    }
    return {
        role: Look(meaning, colour, shape, size)
        for (role, (meaning, shape, size)), colour in zip(forms.items(), colours, strict=True)
    }


_MINOR = ("#009e73", "#cc79a7", "#7a2e00", "#e6c229")
PALETTES = {
    "default": _palette("#d53e00", "#f0a078", "#56a8dc", "#b4bcc6", "#6b7785", "#dfe3e8", *_MINOR),
    "classic": _palette("#9acd32", "#da70d6", "#4169e1", "#00ffff", "#da70d6", "#ffa500", *_MINOR),
}


def find_palette(name: str) -> dict[str, Look]:
    if name not in PALETTES:
        raise CormelError(f"There is no palette {name!r}: choose from {', '.join(PALETTES)}.")
    return PALETTES[name]

"""Undo the escapes of URLs, HTML and JSON in a text, keeping each character's original offset."""

import html
import re

_ESCAPE = re.compile(
    r"(?:%|\\x|\\u00)(?P<hex>[2-7][0-9A-Fa-f])|\\(?P<literal>[/\"])|\\[nrt]"
    r"|(?P<entity>&(?:#[0-9]{2,3}|#[xX][2-7][0-9A-Fa-f]|amp|quot|apos|lt|gt|commat);)"
)


def unescape(text: str) -> tuple[str, list[int]] | None:
    """Return the unescaped text and the offset in `text` of each character and of its end.

    Return None if the text has no escape.
    """
    parts = []
    offsets: list[int] = []
    position = 0
    for escape in _ESCAPE.finditer(text):
        parts += [text[position : escape.start()], _unescaped_character(escape)]
        offsets += range(position, escape.start() + 1)
        position = escape.end()
    if not parts:
        return None
    offsets += range(position, len(text) + 1)
    return "".join([*parts, text[position:]]), offsets


def _unescaped_character(escape: re.Match[str]) -> str:
    if escape["hex"]:
        return chr(int(escape["hex"], 16))
    if escape["entity"]:
        # The entity of a control character stands for no text at all.
        return html.unescape(escape["entity"]) or " "
    return escape["literal"] or "\n"

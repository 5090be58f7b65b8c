"""Find every credential and e-mail address in a text, and replace them with masks."""

import re
from collections.abc import Callable
from typing import NamedTuple

from cormel_import.formats.secrets.assignments import find_assigned_secrets
from cormel_import.formats.secrets.escapes import unescape
from cormel_import.formats.secrets.forms import (
    VENDOR_PREFIX,
    find_email_addresses,
    find_recognisable_secrets,
)

SECRET = "secret"
EMAIL = "e-mail"

# Only a text that matches this can hold a secret. polars can run this pattern too.
PREFILTER = (
    r"(?i:[@\uff20]|%(25)*40|\\(u00|x)40|&#|&commat|pass|pw|psw|secret|token|cred|jwt|auth|cookie"
    r"|key|sig|sess|s(id|as)\b|code|ticket|app_?id|otp|pin\b|cv[cv]|csrf|xsrf|hmac|bearer|basic"
    r"|assertion|saml|identified|hook|/bot[0-9]|sqlplus|(ex|im)pdp)"
    rf"|eyJ| -[apu]|^-u|--user|(\b|%..)({VENDOR_PREFIX})"
)

_PREFILTER = re.compile(PREFILTER)
_MASK = re.compile(rf"\[({SECRET}|{EMAIL}|booking)( [0-9]+)?\]")
# A URL may be escaped as a parameter of another, which is quoted in JSON.
_MAX_ESCAPE_LAYERS = 3


class SecretMatch(NamedTuple):
    """Holds the range of a secret in a text, and its `kind`: SECRET or EMAIL."""

    start: int
    end: int
    kind: str


def find_secrets(text: str) -> list[SecretMatch]:
    """Return the credentials and e-mail addresses in a text. They may overlap."""
    if not _PREFILTER.search(text):
        return []
    matches = _search(text, _MAX_ESCAPE_LAYERS)
    # A text may have been masked before.
    masked = {offset for mask in _MASK.finditer(text) for offset in range(*mask.span())}
    return [match for match in matches if match.start not in masked]


def replace_matches(text: str, matches: list[SecretMatch], mask: Callable[[str, str], str]) -> str:
    """Replace each match with `mask(kind, secret)`. Matches that overlap are one secret."""
    merged: list[SecretMatch] = []
    for match in sorted(matches, key=lambda match: (match.start, match.kind != SECRET, -match.end)):
        if not merged or match.start >= merged[-1].end:
            merged.append(match)
            continue
        last = merged[-1]
        # In `://user:password@host.example`, the end only looks like an address.
        is_userinfo = text.endswith("://", 0, last.start) and text.startswith("@", last.end)
        if not (is_userinfo and match.kind == EMAIL):
            merged[-1] = last._replace(end=max(match.end, last.end))
    parts = []
    position = 0
    for start, end, kind in merged:
        parts += [text[position:start], mask(kind, text[start:end])]
        position = end
    return "".join([*parts, text[position:]])


def redact(text: str) -> str:
    """Replace each credential with `[secret]`, and each address with `[e-mail]`."""
    return replace_matches(text, find_secrets(text), lambda kind, _: f"[{kind}]")


def _search(text: str, layers: int) -> list[SecretMatch]:
    """Search the text as it is written, and again with up to `layers` layers of escapes undone."""
    matches = [SecretMatch(*span, EMAIL) for span in find_email_addresses(text)]
    matches += [SecretMatch(*span, SECRET) for span in find_recognisable_secrets(text)]
    matches += [SecretMatch(*span, SECRET) for span in find_assigned_secrets(text)]
    if layers and (unescaped := unescape(text)):
        unescaped_text, offsets = unescaped
        for start, end, kind in _search(unescaped_text, layers - 1):
            matches.append(SecretMatch(offsets[start], offsets[end], kind))
    return matches

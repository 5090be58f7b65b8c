"""Addresses as logs and directories spell them, and those that belong to no person."""

import re
from pathlib import Path
from unicodedata import normalize

from cormel_import.errors import BadFileError

# The longest address that SMTP allows, with room to spare.
MAX_ADDRESS_CHARACTERS = 1_000

# Exchange tests itself every few minutes, with mail from and to these.
_PROBE = re.compile(
    r"healthmailbox[0-9a-f]*@.*|inboundproxy@(inboundproxy|contoso)\.com"
    r"|maildeliveryprobe@maildeliveryprobe\.com"
)
_NAMED = re.compile(r"[^<>]*<([^<>]+@[^<>]+)>")


def is_probe(address: str) -> bool:
    return _PROBE.fullmatch(address) is not None


def addresses(path: Path, line: int, cell: str) -> list[str]:
    """In lower case. A bounce's sender, `<>`, is none."""
    found = []
    for part in normalize("NFKC", cell).lower().split(";"):
        if " <" in part and (named := _NAMED.fullmatch(part.strip())):
            part = named[1]
        # PowerShell joins a list by spaces, and shows it with commas in braces.
        is_several = part.count("@") > 1 and '"' not in part
        for piece in re.split(r"[\s,]+", part) if is_several else [part]:
            if not (address := piece.strip(" \t\xa0<>{}")):
                continue
            if is_several and address.count("@") != 1:
                raise BadFileError(
                    path, f"has {part[:80]!r} at line {line:,}: join addresses with `;`"
                )
            if len(address) > MAX_ADDRESS_CHARACTERS:
                raise BadFileError(
                    path,
                    f"is refused: line {line:,} has an address over the limit of "
                    f"{MAX_ADDRESS_CHARACTERS:,} characters",
                )
            found.append(address)
    return found

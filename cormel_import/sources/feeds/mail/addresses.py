"""Parse e-mail addresses as logs and directories write them, and recognise Exchange's probes."""

import re
from pathlib import Path
from unicodedata import normalize

from cormel_import.errors import BadFileError

# This is well over the longest address that SMTP allows.
MAX_ADDRESS_CHARACTERS = 1_000

# Exchange tests itself every few minutes, with mail from and to these addresses.
_HEALTH_PROBE = re.compile(
    r"healthmailbox[0-9a-f]*@.*|inboundproxy@(inboundproxy|contoso)\.com"
    r"|maildeliveryprobe@maildeliveryprobe\.com"
)
_WITH_DISPLAY_NAME = re.compile(r"[^<>]*<([^<>]+@[^<>]+)>")


def is_probe(address: str) -> bool:
    """Return True if an address belongs to Exchange's health checks, and not to a person."""
    return _HEALTH_PROBE.fullmatch(address) is not None


def parse_addresses(path: Path, line: int, cell: str) -> list[str]:
    """Return a cell's addresses in lower case. The sender of a bounce, `<>`, gives none.

    The path and the line are for error messages.
    """
    addresses = []
    for item in normalize("NFKC", cell).lower().split(";"):
        if " <" in item and (match := _WITH_DISPLAY_NAME.fullmatch(item.strip())):
            item = match[1]
        # PowerShell joins a list with spaces, and displays it with commas, in braces.
        is_list = item.count("@") > 1 and '"' not in item
        for word in re.split(r"[\s,]+", item) if is_list else [item]:
            address = word.strip(" \t\xa0<>{}")
            if not address:
                continue
            if is_list and address.count("@") != 1:
                raise BadFileError(
                    path, f"has {item[:80]!r} at line {line:,}: join addresses with `;`"
                )
            if len(address) > MAX_ADDRESS_CHARACTERS:
                raise BadFileError(
                    path,
                    f"is refused: line {line:,} has an address over the limit of "
                    f"{MAX_ADDRESS_CHARACTERS:,} characters",
                )
            addresses.append(address)
    return addresses

"""Count the emails between each sender and each person in a period.

The store has recipients as they were addressed. Here each distribution list is replaced by its
members, and each alias by its owner. Both are called *indirect* addresses.
"""

import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from operator import itemgetter

from cormel_import.sources.feeds.mail.addresses import is_probe
from cormel_import.sources.feeds.mail.logs import EXPAND, RESOLVE
from cormel_import.sources.feeds.mail.store import has_table

_IS_IN_PERIOD = "substr(email.time, 1, 10) BETWEEN :since AND :until"
# An email needs expanding if a log has expanded it, or if it is to any known indirect address.
_NEEDS_EXPANDING = """(email.message_id IN (SELECT message_id FROM expansion)
OR email.id IN (SELECT email FROM recipient WHERE node IN (
    SELECT id FROM node WHERE address IN (SELECT address FROM expansion))))"""
# Most emails only need counting, which SQLite does for us.
_COUNT_DIRECT = f"""SELECT a.address, b.address, weight FROM (
    SELECT sender, node, count(*) AS weight FROM email JOIN recipient ON email.id = recipient.email
    WHERE {_IS_IN_PERIOD} AND NOT {{needs_expanding}} GROUP BY sender, node
) JOIN node a ON a.id = sender JOIN node b ON b.id = node"""
_SELECT_INDIRECT = f"""SELECT email.message_id, a.address, b.address FROM email
JOIN recipient ON email.id = recipient.email
JOIN node a ON a.id = sender JOIN node b ON b.id = node
WHERE {_IS_IN_PERIOD} AND {_NEEDS_EXPANDING} ORDER BY email.id"""
_SELECT_MESSAGE_EXPANSIONS = """SELECT address, member FROM expansion
WHERE message_id = ? AND (address <> '' OR sender = ?)"""


@dataclass(frozen=True)
class EmailCounts:
    """Holds the emails of one period."""

    # By sender and recipient.
    by_pair: Counter[tuple[str, str]]
    # The emails to a list whose members no log names. They are not in `by_pair`.
    unexpanded: int


def count_emails(store: sqlite3.Connection, since: date, until: date) -> EmailCounts:
    """Count the emails of whole days in UTC, both included. Health probes are skipped."""
    period = {"since": since.isoformat(), "until": until.isoformat()}
    # A store of the first format has no expansions.
    resolver = _AddressResolver(store) if has_table(store, "expansion") else None
    count_direct = _COUNT_DIRECT.format(needs_expanding=_NEEDS_EXPANDING if resolver else "false")
    counts: Counter[tuple[str, str]] = Counter()
    for sender, recipient, count in store.execute(count_direct, period):
        counts[resolver.owner_of(sender) if resolver else sender, recipient] += count
    if resolver:
        rows = store.execute(_SELECT_INDIRECT, period)
        for (message_id, sender), deliveries in groupby(rows, itemgetter(0, 1)):
            recipients = [recipient for _, _, recipient in deliveries]
            people = resolver.expand(message_id, sender, recipients)
            counts.update((resolver.owner_of(sender), person) for person in people)
    by_pair = {pair: count for pair, count in counts.items() if not any(map(is_probe, pair))}
    return EmailCounts(Counter(by_pair), resolver.unexpanded if resolver else 0)


class _AddressResolver:
    """Finds the people behind indirect addresses.

    An alias has one owner, the latest that any log names. A list's members change, so only the
    rows of the same message can tell them.
    """

    def __init__(self, store: sqlite3.Connection) -> None:
        self._store = store
        self.unexpanded = 0
        of_kind = "FROM expansion WHERE kind = ? AND address <> ''"
        lists = store.execute(f"SELECT DISTINCT address {of_kind}", [EXPAND])
        self._lists = {address for (address,) in lists}
        owners = store.execute(f"SELECT address, member {of_kind} ORDER BY time, member", [RESOLVE])
        self._owners: dict[str, str] = dict(owners)

    def owner_of(self, address: str) -> str:
        return self._owners.get(address, address)

    def expand(self, message_id: str, sender: str, recipients: list[str]) -> set[str]:
        """Return the people whom a message reached. Lists may be nested, and may form cycles."""
        members = defaultdict(list)
        for address, member in self._store.execute(
            _SELECT_MESSAGE_EXPANSIONS, [message_id, sender]
        ):
            members[address].append(member)
        # An export may not say which address it expanded. With one recipient, there is no doubt.
        members_of_unnamed = members.pop("", [])
        if members_of_unnamed and len(recipients) == 1:
            pending = members_of_unnamed
        else:
            pending = recipients + members_of_unnamed
        seen = set(pending)
        people = set()
        while pending:
            address = pending.pop()
            if address in members or address in self._owners:
                new_addresses = set(members.get(address) or [self._owners[address]]) - seen
                seen |= new_addresses
                pending.extend(new_addresses)
            elif address in self._lists:
                self.unexpanded += 1
            else:
                people.add(address)
        return people

"""Who wrote to whom in a period, with the people behind each list and alias."""

import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from operator import itemgetter

from cormel_import.sources.feeds.mail.addresses import is_probe
from cormel_import.sources.feeds.mail.logs import EXPAND, RESOLVE

_IN_PERIOD = "substr(email.time, 1, 10) BETWEEN :since AND :until"
_IS_EXPANDED = "email.message_id IN (SELECT message_id FROM expansion)"
# Most emails need no more than counting, which SQLite does for us.
_PLAIN = f"""SELECT a.address, b.address, weight FROM (
    SELECT sender, node, count(*) AS weight FROM email JOIN recipient ON email.id = recipient.email
    WHERE {_IN_PERIOD} AND NOT {{special}} GROUP BY sender, node
) JOIN node a ON a.id = sender JOIN node b ON b.id = node"""
_SPECIAL = f"""SELECT email.message_id, a.address, b.address FROM email
JOIN recipient ON email.id = recipient.email
JOIN node a ON a.id = sender JOIN node b ON b.id = node
WHERE {_IN_PERIOD} AND {{special}} ORDER BY email.id"""
_OF_MESSAGE = """SELECT address, member FROM expansion
WHERE message_id = ? AND (address <> '' OR sender = ?)"""
_HAS_STAND_IN = """email.id IN (SELECT email FROM recipient WHERE node IN (
    SELECT id FROM node WHERE address IN (SELECT address FROM expansion)))"""


@dataclass(frozen=True)
class Weights:
    """`unexpanded` counts emails to a list for which no log names the members."""

    emails: Counter[tuple[str, str]]
    unexpanded: int


def weights(store: sqlite3.Connection, since: date, until: date) -> Weights:
    """Emails per sender and person, over whole days in UTC."""
    period = {"since": since.isoformat(), "until": until.isoformat()}
    has_table = store.execute("SELECT 1 FROM sqlite_master WHERE name = 'expansion'").fetchone()
    special = f"({_IS_EXPANDED} OR {_HAS_STAND_IN})" if has_table else "false"
    stand_ins = _StandIns(store) if has_table else None
    emails: Counter[tuple[str, str]] = Counter()
    for sender, recipient, weight in store.execute(_PLAIN.format(special=special), period):
        emails[stand_ins.owner(sender) if stand_ins else sender, recipient] += weight
    if stand_ins:
        rows = store.execute(_SPECIAL.format(special=special), period)
        for (message, sender), deliveries in groupby(rows, itemgetter(0, 1)):
            people = stand_ins.people(message, sender, [address for *_, address in deliveries])
            emails.update((stand_ins.owner(sender), person) for person in people)
    real = Counter({pair: n for pair, n in emails.items() if not any(map(is_probe, pair))})
    return Weights(real, stand_ins.unexpanded if stand_ins else 0)


class _StandIns:
    """An alias has one owner. A list's members change, so only the message's own rows tell them."""

    def __init__(self, store: sqlite3.Connection) -> None:
        self._store, self.unexpanded = store, 0
        named = "FROM expansion WHERE kind = ? AND address <> ''"
        self._lists = {a for (a,) in store.execute(f"SELECT DISTINCT address {named}", [EXPAND])}
        latest = f"SELECT address, member {named} ORDER BY time, member"
        self._owners: dict[str, str] = dict(store.execute(latest, [RESOLVE]))

    def owner(self, address: str) -> str:
        return self._owners.get(address, address)

    def people(self, message: str, sender: str, addressed: list[str]) -> set[str]:
        members = defaultdict(list)
        for address, member in self._store.execute(_OF_MESSAGE, [message, sender]):
            members[address].append(member)
        # An export may not say what was expanded. With one recipient, there is no doubt.
        unnamed = members.pop("", [])
        todo = unnamed if unnamed and len(addressed) == 1 else addressed + unnamed
        people, seen = set(), set(todo)
        while todo:
            address = todo.pop()
            if address in members or address in self._owners:
                behind = set(members.get(address) or [self._owners[address]]) - seen
                seen |= behind
                todo.extend(behind)
            elif address in self._lists:
                self.unexpanded += 1
            else:
                people.add(address)
        return people

"""After any append, the database has the graph of one load, or else it is unchanged."""

import json
import random
from itertools import count

import pytest
from graphs import csv_tables
from interrupting import Sabotage

from cormel_import import CormelError, query, twitter_build_csv, twitter_load
from cormel_import.neo4j.bolt.load_record import read_load_record, write_load_record
from cormel_import.neo4j.bolt.sessions import connect

CREATED = "2018-10-10T20:19:24.000Z"


def retrieved(page, day):
    request = {"url": "https://api.example/2/x", "retrieved_at": f"2022-01-0{day}T00:00:00Z"}
    return page | {"__twarc": request} if day else page


def account(username, day=None, id="1", **fields):
    user = {"id": id, "username": username, "created_at": CREATED, **fields}
    return retrieved({"data": [user]}, day)


def mention(username, day=None, id="1"):
    entities = {"mentions": [{"id": id, "username": username}]}
    return retrieved({"data": [{"id": "9", "text": f"@{username}", "entities": entities}]}, day)


def stored_graph(db):
    with connect(db, None) as session:
        nodes = session.run("MATCH (n) RETURN labels(n)[0], n.id, properties(n)").values()
        links = session.run("MATCH (a)-[r]->(b) RETURN type(r), a.id, b.id").values()
    for *_, values in nodes:
        if "createdAt" in values:
            values["createdAt"] = f"datetime {values['createdAt'].to_native():%Y-%m-%dT%H:%M:%SZ}"
    return {(label, id): values for label, id, values in nodes}, sorted(links)


class Database:
    """Appends pages, and compares the result with one load of all that were accepted."""

    def __init__(self, folder, db):
        self.folder, self.db, self.files, self.numbers = folder, db, [], count()

    def save(self, *pages):
        path = self.folder / f"{next(self.numbers):03}.jsonl"
        path.write_text("".join(f"{json.dumps(page)}\n" for page in pages))
        return path

    def append(self, path):
        before = stored_graph(self.db)
        try:
            twitter_load(path, db=self.db, append=True)
        except CormelError:
            assert stored_graph(self.db) == before
            raise
        if path not in self.files:
            self.files.append(path)
        out = self.folder / f"out{next(self.numbers)}"
        twitter_build_csv(self.files, out=out)
        nodes, links = csv_tables(out)
        ids = {number: values["id"] for _, number, values in nodes}
        assert stored_graph(self.db) == (
            {(label, values["id"]): values for label, _, values in nodes},
            sorted([kind, ids[start], ids[end]] for kind, start, end, _ in links),
        )
        return json.loads((out / "manifest.json").read_text())


@pytest.fixture
def database(tmp_path, scratch):
    return Database(tmp_path, scratch)


@pytest.mark.parametrize(
    ("first", "second", "username"),
    [
        (account("old", 1), account("new", 2, name=""), "new"),
        (account("new", 2), account("old", 1, name="Only here"), "new"),
        (account("dated", 1), account("undated"), "dated"),
        (account("first"), account("second"), "second"),
        (account("own"), mention("mentioned", 5), "own"),
        (mention("mentioned", 5), account("own"), "own"),
        (mention("first"), mention("second"), "second"),
    ],
)
def test_the_newest_value_wins_and_repeats_change_nothing(database, first, second, username):
    # Mentions of other accounts must not blur the age of this one's values.
    files = [database.save(first, mention("other", id="2")), database.save(second)]
    for path in (*files, *files):
        database.append(path)
    assert stored_graph(database.db)[0]["Account", "1"]["username"] == username


def test_a_bulk_load_gets_the_same_record_as_a_first_append(database):
    manifest = database.append(database.save(account("a", 1), mention("b", 2, id="2")))
    with connect(database.db, None) as session:
        assert read_load_record(session)["twitter"] == manifest["load_record"]["twitter"]


def test_a_value_that_could_be_older_or_newer_stops_the_append(database):
    database.append(database.save(account("a", 1), account("b", 3, id="2")))
    database.append(database.save(account("a", 2), account("c", 2, id="3")))
    with pytest.raises(CormelError, match=r"Account 1 has the username 'a' .* before and after"):
        database.append(database.save(account("d", 2, id="4"), account("renamed", 2)))


def test_without_a_record_only_pages_that_contradict_nothing_are_appended(database):
    database.append(database.save(account("a", 5)))
    with connect(database.db, None) as session:
        write_load_record(session, None)
    database.append(database.save(account("a", 1, name="A"), account("b", 1, id="2")))
    with pytest.raises(CormelError, match="no record of when"):
        database.append(database.save(account("renamed", 2)))


def test_an_append_that_was_cut_short_can_be_repeated(database):
    database.append(database.save(account("a", 2), account("b", 2, id="2"), mention("c", 2, "3")))
    path = database.save(
        account("old", 1, name="A"), account("new", 3, id="2"), mention("d", 3, "3")
    )
    crash = Sabotage("store relationships", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        twitter_load(path, db=database.db, append=True, progress=crash)
    database.append(path)


@pytest.mark.parametrize("seed", range(3))
def test_random_appends_are_exact_or_refused(database, seed):
    rng = random.Random(seed)
    for _ in range(8):
        name, day, id = rng.choice("abc"), rng.choice([None, 1, 2, 3]), rng.choice("12")
        pages = [account(name, day, id), account(name, day, id, name=name), mention(name, day, id)]
        try:
            database.append(database.save(rng.choice(pages)))
        except CormelError as error:
            assert "Either could be newer" in str(error)
    assert len(query("MATCH (n:Account) RETURN n.id", db=database.db).rows) == 2

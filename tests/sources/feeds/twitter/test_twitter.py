"""Synthetic answers in the shapes of v1.1, v2 and twarc give one graph."""

import json
import re
from pathlib import Path

import pytest
from graphs import csv_tables

from cormel_import import CormelError, query, twitter_build_csv, twitter_load

BIG = str(2**62 + 1)
TIMES = {1: "Wed Oct 10 20:19:24 +0000 2018", 2: "2018-10-10T20:19:24.000Z"}
CREATED = "datetime 2018-10-10T20:19:24Z"


def v1_user(number, name, **more):
    return {"id": float(number), "id_str": str(number), "screen_name": name, **more}


def v2_user(number, username, **more):
    return {"id": str(number), "username": username, **more}


def twarc(path, day=1):
    return {
        "__twarc": {
            "url": f"https://api.example/2/{path}?max_results=9",
            "retrieved_at": f"2022-01-0{day}T00:00:00+00:00",
        }
    }


def saved(folder, *files):
    (folder / "in").mkdir()
    for number, pages in enumerate(files):
        (folder / "in" / f"{number}.jsonl").write_text(
            "".join(f"{json.dumps(page)}\n" for page in pages)
        )
    return folder / "in"


def graph(folder, *files, **options):
    run = twitter_build_csv(
        saved(folder, *files), out=folder / "out", rejects=folder / "bad.jsonl", **options
    )
    nodes, links = csv_tables(folder / "out")
    ids = {number: values["id"] for _, number, values in nodes}
    found = {(label, values.pop("id")): values for label, _, values in nodes}
    return found, sorted((kind, ids[a], ids[b]) for kind, a, b, _ in links), run


US = {"created_at": TIMES[2], "public_metrics": {"followers_count": 5, "following_count": 0}}
FOLLOWERS = {
    "v1.1 lists": [
        {
            "users": [v1_user(BIG, "fan", created_at=TIMES[1], followers_count=5, friends_count=0)],
            "next_cursor": 0,
        }
    ],
    "v1.1 ids and a lookup": [
        {"ids": [int(BIG)], "next_cursor": 0},
        [v1_user(BIG, "fan", created_at=TIMES[1], followers_count=5, friends_count=0)],
    ],
    "v2": [
        {"data": [v2_user(BIG, "fan", **US)], "meta": {"next_token": "a"}},
        {"meta": {"result_count": 0}},
    ],
    "twarc": [
        {
            "data": [v2_user(BIG, "fan", **US)],
            "meta": {},
            "errors": [{"title": "Not Found Error"}],
            **twarc("users/7/followers"),
        }
    ],
    "pages in a list": [[{"ids": [BIG], "next_cursor": 0}, {"data": v2_user(BIG, "fan", **US)}]],
    "flattened": [v2_user(BIG, "fan", **US, **twarc("users/7/followers"))],
}


@pytest.mark.parametrize("form", FOLLOWERS)
def test_a_list_of_followers_in_any_form(tmp_path, form):
    says_whose = form in ("twarc", "flattened")
    nodes, links, run = graph(tmp_path, FOLLOWERS[form], followers_of="8" if says_whose else "7")
    fan = {"username": "fan", "createdAt": CREATED, "followers": 5, "following": 0}
    assert nodes == {("Account", BIG): fan, ("Account", "7"): {}}
    assert links == [("FOLLOWS", BIG, "7")]
    assert run.lists == [
        {
            "account": "7",
            "kind": "followers",
            "state": "unknown" if form == "flattened" else "whole",
        }
    ]


FIRST = {"id_str": "10", "text": "hi", "user": v1_user(1, "a")}
REFERENCES = [{"type": kind, "id": "10"} for kind in ("replied_to", "retweeted", "quoted")]
SECOND = {"id": BIG, "text": "@b \ud83d", "created_at": TIMES[2], "author_id": "1"}
TWEETS = {
    "v1.1": {
        "statuses": [
            FIRST
            | {
                "id_str": BIG,
                "created_at": TIMES[1],
                "in_reply_to_status_id_str": "10",
                "retweeted_status": FIRST,
                "quoted_status_id": 10,
            }
            | {
                "extended_tweet": {
                    "full_text": "@b \ud83d",
                    "entities": {"user_mentions": [v1_user(2, "b")]},
                }
            }
        ]
    },
    "v2": {
        "data": [
            SECOND
            | {"entities": {"mentions": [{"username": "B"}]}, "referenced_tweets": REFERENCES}
        ],
        "includes": {
            "users": [v2_user(1, "a"), v2_user(2, "b")],
            "tweets": [{"id": "10", "text": "hi", "author_id": "1"}],
        },
        "meta": {"result_count": 1},
    },
    "flattened": SECOND
    | {
        "author": v2_user(1, "a"),
        "entities": {"mentions": [v2_user(2, "b")]},
        **twarc("tweets/search/recent"),
    }
    | {"referenced_tweets": [own | {"text": "hi", "author_id": "1"} for own in REFERENCES]},
}


@pytest.mark.parametrize("form", TWEETS)
def test_tweets_in_any_form(tmp_path, form):
    nodes, links, _ = graph(tmp_path, [TWEETS[form]])
    assert nodes == {
        ("Account", "1"): {"username": "a"},
        ("Account", "2"): {"username": "b"},
        ("Tweet", "10"): {"text": "hi"},
        ("Tweet", BIG): {"text": "@b \ufffd", "createdAt": CREATED},
    }
    assert links == [
        ("MENTIONS", BIG, "2"), ("POSTED", "1", "10"), ("POSTED", "1", BIG),
        ("QUOTES", BIG, "10"), ("REPLIES_TO", BIG, "10"), ("RETWEETS", BIG, "10"),
    ]  # fmt: skip


def test_the_newest_retrieval_wins_and_a_follow_from_both_ends_is_one(tmp_path):
    new = {"data": [v2_user(1, "new")], "meta": {}, **twarc("users/2/followers", day=3)}
    old = {"data": [v2_user(1, "old", name="Kept")], **twarc("users", day=2)}
    other_end = {"data": [v2_user(2, "b")], "meta": {}, **twarc("users/1/following")}
    nodes, links, _ = graph(tmp_path, [new], [old, other_end])
    assert nodes["Account", "1"] == {"username": "new", "name": "Kept"}
    assert links == [("FOLLOWS", "1", "2")]


def test_lists_that_are_unfinished_or_protected_and_pages_that_are_errors(tmp_path, cli):
    refusal = {"errors": [{"type": "https://api.example/2/problems/not-authorized-for-resource"}]}
    pages = [
        {"data": [v2_user(1, "a")], "meta": {"next_token": "x"}, **twarc("users/2/followers")},
        refusal | twarc("users/3/followers"),
    ]
    printed = cli("twitter", "build-csv", saved(tmp_path, pages)).stdout
    assert "The followers list of 2 has no last page." in printed
    assert "The followers list of 3 is unknown: the account is protected." in printed
    (tmp_path / "in" / "1.json").write_text(
        '{"errors": [{"message": "Rate limit exceeded"}]}\n{"data": [7]}'
    )
    printed = cli("twitter", "build-csv", "in", status=4).stdout
    assert "1.json, line 1: it is an error: Rate limit exceeded" in printed
    assert len((tmp_path / "rejected-1.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize("form", ["v1.1 lists", "v2"])
def test_a_list_that_does_not_say_whose_it_is_is_refused(tmp_path, form):
    with pytest.raises(
        CormelError, match=r"0\.jsonl has a list of accounts at line 1, .* --followers-of"
    ):
        graph(tmp_path, FOLLOWERS[form])


def test_the_queries_of_the_manual_answer(tmp_path, db):
    us = {"data": [v2_user(7, "us")]}
    mention = {"data": [SECOND | {"author_id": BIG, "entities": {"mentions": [v2_user(7, "us")]}}]}
    twitter_load(saved(tmp_path, [*FOLLOWERS["twarc"], us, mention]), db=db)
    page = (Path(__file__).parents[4] / "docs" / "twitter.md").read_text()
    answers = [
        query(cypher, db=db).rows for cypher in re.findall(r"```cypher\n(.*?)```", page, re.DOTALL)
    ]
    assert [[next(iter(row.values())) for row in rows] for rows in answers] == [["fan"], ["fan"]]
    # The bulk load has recorded its retrieval times, so an undated page counts as older.
    (older := tmp_path / "older.json").write_text(json.dumps(v2_user(BIG, "earlier", name="Fan")))
    twitter_load(older, db=db, append=True)
    fan = query("MATCH (n:Account {name: 'Fan'}) RETURN n.username AS username", db=db)
    assert fan.rows == [{"username": "fan"}]


def test_fields_that_say_post_for_tweet_are_read(tmp_path):
    post = {
        "id": "1",
        "text": "cut",
        "note_post": {"text": "whole"},
        "referenced_posts": [{"type": "quoted", "id": "2"}],
    }
    page = {"data": [post], "includes": {"posts": [{"id": "2", "text": "quoted"}]}}
    nodes, links, _ = graph(tmp_path, [page])
    assert [nodes["Tweet", number]["text"] for number in "12"] == ["whole", "quoted"]
    assert links == [("QUOTES", "1", "2")]

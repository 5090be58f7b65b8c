"""What one saved answer says, whether it is of v1.1, of v2 or from twarc."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

# `followers` or `following`, and the id of the account whose list it is.
Owner = tuple[str, str]

_LIST_URL = re.compile(r"/2/users/([0-9]+)/(followers|following)\b")
_REFERENCES = {"replied_to": "REPLIES_TO", "retweeted": "RETWEETS", "quoted": "QUOTES"}
# A mention has the name of the tweet's day, so it yields to any account's own record.
_MENTIONED, _UNDATED = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 2, tzinfo=UTC)


class NoOwnerError(Exception):
    """A page of a list that does not say whose it is."""


@dataclass
class Page:
    """Nodes come with the time of their retrieval. `state` is what the page tells of its list."""

    when: datetime = _UNDATED
    nodes: list[tuple[str, str, datetime, dict[str, Any]]] = field(default_factory=list)
    links: list[tuple[str, str, str]] = field(default_factory=list)
    owner: Owner | None = None
    state: str = ""
    unknown_mentions: int = 0

    def account(self, user: Any, when: datetime | None = None) -> str:
        if not isinstance(user, dict):
            return _id(user)
        metrics = user.get("public_metrics", {})
        values = {
            "username": user.get("username", user.get("screen_name")),
            "name": user.get("name"),
            "protected": user.get("protected"),
            "createdAt": _time(user.get("created_at")),
            "followers": metrics.get("followers_count", user.get("followers_count")),
            "following": metrics.get("following_count", user.get("friends_count")),
        }
        self.nodes.append(("Account", own := _id(user), when or self.when, values))
        if isinstance(user.get("status"), dict):
            self.links.append(("POSTED", own, self.tweet(user["status"], {})))
        return own

    def tweet(self, tweet: Any, by_name: dict[str, str]) -> str:
        long = tweet.get("extended_tweet") or _renamed(tweet, "note_tweet") or {}
        texts = (own.get(name) for own in (long, tweet) for name in ("full_text", "text"))
        values = {
            "text": next(filter(None, texts), None),
            "createdAt": _time(tweet.get("created_at")),
        }
        self.nodes.append(("Tweet", own := _id(tweet), self.when, values))
        if author := tweet.get("user") or tweet.get("author") or tweet.get("author_id"):
            self.links.append(("POSTED", self.account(author), own))
        entities = tweet.get("entities", {}) | long.get("entities", {})
        for mention in entities.get("user_mentions", entities.get("mentions", ())):
            known = {"id": by_name.get(mention.get("username", "").lower())} | mention
            if known["id"] in (None, -1, "-1"):
                self.unknown_mentions += 1
            else:
                is_whole = "created_at" in known or "public_metrics" in known
                self.links.append(
                    ("MENTIONS", own, self.account(known, None if is_whole else _MENTIONED))
                )
        others = [
            (_REFERENCES[other["type"]], other) for other in _renamed(tweet, "referenced_tweets")
        ]
        others += [
            (kind, tweet[n])
            for n, kind in (("retweeted_status", "RETWEETS"), ("quoted_status", "QUOTES"))
            if tweet.get(n)
        ]
        for name, kind in (("in_reply_to_status_id", "REPLIES_TO"), ("quoted_status_id", "QUOTES")):
            if other_id := tweet.get(f"{name}_str") or tweet.get(name):
                others.append((kind, {"id": other_id}))
        self.links += [(kind, own, self.tweet(other, by_name)) for kind, other in others]
        return own

    def record(self, record: Any, by_name: dict[str, str]) -> str:
        if "username" in record or "screen_name" in record:
            return self.account(record)
        if "text" in record or "full_text" in record:
            return self.tweet(record, by_name)
        raise ValueError("it is no answer that we know")

    def members(self, owner: Owner | None, users: list[Any], state: str) -> None:
        if owner is None:
            raise NoOwnerError
        self.owner, self.state = owner, state
        self.nodes.append(
            ("Account", owner[1], self.when, {"protected": state == "protected" or None})
        )
        for user in map(self.account, users):
            self.links.append(
                ("FOLLOWS", *((user, owner[1]) if owner[0] == "followers" else (owner[1], user)))
            )


def pages_in(value: Any) -> list[Any]:
    """A list is a page of records, unless it is a list of pages."""
    first = value[0] if isinstance(value, list) and value else {"id": ""}
    is_record = (
        isinstance(first, dict) and first.keys() & {"id", "id_str"} and "__twarc" not in first
    )
    return [value] if is_record else value


def read_page(answer: Any, given: Owner | None) -> Page:
    """Raises ValueError, KeyError, TypeError or AttributeError if it is of no known shape."""
    if not isinstance(answer, dict):
        answer = {"statuses": answer} if isinstance(answer, list) else {"ids": [_id(answer)]}
    request = answer.get("__twarc", {})
    page, named = (
        Page(_time(request.get("retrieved_at")) or _UNDATED),
        _LIST_URL.search(request.get("url", "")),
    )
    owner = (named[2], named[1]) if named else None if "url" in request else given
    data = answer.get("data", [])
    data = [data] if isinstance(data, dict) else data
    users = answer.get("includes", {}).get("users", ())
    by_name = {user["username"].lower(): _id(user) for user in users}
    for record in (*users, *_renamed(answer.get("includes", {}), "tweets")):
        page.record(record, by_name)
    # Without its request, a list of accounts is told from a lookup by its `meta`.
    may_be_list = (
        "meta" in answer and "url" not in request and all("username" in own for own in data)
    )
    if "ids" in answer or "users" in answer:
        state = {None: "unknown", 0: "last"}.get(answer.get("next_cursor"), "more")
        page.members(owner, answer.get("ids", answer.get("users")), state)
    elif "id" in answer or "id_str" in answer:
        page.members(owner, [answer], "unknown") if named else page.record(answer, by_name)
    elif not data and _is_refusal(answer):
        page.members(owner, [], "protected") if owner else None
    elif (named and ("meta" in answer or data)) or (may_be_list and (data or owner)):
        page.members(owner, data, "more" if answer.get("meta", {}).get("next_token") else "last")
    elif answer.keys() & {"data", "statuses", "meta"}:
        for record in (*data, *answer.get("statuses", ())):
            page.record(record, by_name)
    else:
        error = next(iter(answer.get("errors", ())), answer)
        said = error.get("detail") or error.get("message") or error.get("error")
        raise ValueError(f"it is an error: {said}" if said else "it is no answer that we know")
    return page


def _renamed(record: dict[str, Any], name: str) -> Any:
    """Return a field of v2 under either of its names: X is renaming `tweet` to `post`."""
    return record.get(name) or record.get(name.replace("tweet", "post")) or ()


def _is_refusal(answer: dict[str, Any]) -> bool:
    kinds = (error.get("type", "") for error in answer.get("errors", ()))
    return answer.get("error") == "Not authorized." or any(
        k.endswith("not-authorized-for-resource") for k in kinds
    )


def _id(given: Any) -> str:
    own = given.get("id_str", given.get("id")) if isinstance(given, dict) else given
    if not re.fullmatch("[0-9]{1,30}", str(own)):
        raise ValueError(f"{str(own)[:40]} is no id")
    return str(own)


def _time(text: str | None) -> datetime | None:
    if not text:
        return None
    time = datetime.fromisoformat(text) if text[0].isdigit() else parsedate_to_datetime(text)
    return time.replace(tzinfo=time.tzinfo or UTC)

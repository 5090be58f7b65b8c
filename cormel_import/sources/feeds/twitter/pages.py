"""Extract the accounts, tweets and relationships from one *page*, which is one saved API response.

A page may be of API v1.1, of v2, or from the tool twarc, which adds the request's URL and time
under `__twarc`. A page of a *list* has some of one account's followers, or of those it follows.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

from cormel_import.sources.feeds.twitter.schema import ACCOUNT, TWEET

# Any JSON value. The API's responses have many shapes.
Json = Any
# Whether a page is its list's last, has more after it, cannot tell, or was refused.
PageState = Literal["last", "more", "unknown", "protected"]

_LIST_URL = re.compile(r"/2/users/([0-9]+)/(followers|following)\b")
# The relationship type of each way in which a tweet refers to another.
_V2_REFERENCES = {"replied_to": "REPLIES_TO", "retweeted": "RETWEETS", "quoted": "QUOTES"}
_V1_EMBEDDED_TWEETS = {"retweeted_status": "RETWEETS", "quoted_status": "QUOTES"}
_V1_TWEET_IDS = {"in_reply_to_status_id": "REPLIES_TO", "quoted_status_id": "QUOTES"}
# These stand in for retrieval times. A mention has the name that the account had on the day of the
# tweet, so it counts as older than any page. A page without a time is older than any with one.
_MENTION_TIME = datetime(1970, 1, 1, tzinfo=UTC)
_UNDATED_PAGE_TIME = datetime(1970, 1, 2, tzinfo=UTC)
_UNKNOWN_RESPONSE = "it is not a known kind of API response"


class UnknownListError(Exception):
    """A page of a list does not say whose list it is."""


class ListId(NamedTuple):
    """Identifies a list: `followers` or `following`, and the account whose list it is."""

    kind: str
    account_id: str


class NodeRecord(NamedTuple):
    """Holds what a page says about one account or tweet.

    None means that it does not give a property.
    """

    label: str
    id: str
    retrieved_at: datetime
    properties: dict[str, Any]


@dataclass
class Page:
    """Collects what one response says.

    Methods take `ids_by_username`, which has the accounts that the page includes, in lower case.
    """

    retrieved_at: datetime
    nodes: list[NodeRecord] = field(default_factory=list)
    # The type, the start's id and the end's id.
    relationships: list[tuple[str, str, str]] = field(default_factory=list)
    # Both are set only for a page of a list.
    list_id: ListId | None = None
    state: PageState | None = None
    # The mentions that were skipped, because their account's id is not known.
    unknown_mentions: int = 0

    def add_record(self, record: Json, ids_by_username: dict[str, str]) -> None:
        """Add an account or a tweet, whichever the record is."""
        if "username" in record or "screen_name" in record:
            self._add_account(record, self.retrieved_at)
        elif "text" in record or "full_text" in record:
            self._add_tweet(record, ids_by_username)
        else:
            raise ValueError(_UNKNOWN_RESPONSE)

    def add_list(self, list_id: ListId | None, members: list[Json], state: PageState) -> None:
        """Add the owner of a list and its members, which are accounts or their ids."""
        if list_id is None:
            raise UnknownListError
        self.list_id = list_id
        self.state = state
        owner_id = list_id.account_id
        owner = {"protected": True if state == "protected" else None}
        self.nodes.append(NodeRecord(ACCOUNT, owner_id, self.retrieved_at, owner))
        for member in members:
            member_id = self._add_account(member, self.retrieved_at)
            if list_id.kind == "followers":
                self.relationships.append(("FOLLOWS", member_id, owner_id))
            else:
                self.relationships.append(("FOLLOWS", owner_id, member_id))

    def _add_account(self, user: Json, retrieved_at: datetime) -> str:
        """Add an account, with the latest tweet that v1.1 embeds in it, and return its id."""
        if not isinstance(user, dict):
            return _parse_id(user)
        metrics = user.get("public_metrics", {})
        properties = {
            "username": user.get("username", user.get("screen_name")),
            "name": user.get("name"),
            "protected": user.get("protected"),
            "createdAt": _parse_time(user.get("created_at")),
            "followers": metrics.get("followers_count", user.get("followers_count")),
            "following": metrics.get("following_count", user.get("friends_count")),
        }
        account_id = _parse_id(user)
        self.nodes.append(NodeRecord(ACCOUNT, account_id, retrieved_at, properties))
        if isinstance(user.get("status"), dict):
            self.relationships.append(("POSTED", account_id, self._add_tweet(user["status"], {})))
        return account_id

    def _add_tweet(self, tweet: Json, ids_by_username: dict[str, str]) -> str:
        """Add a tweet, with its author, mentions and the tweets it refers to. Return its id."""
        # A long tweet has its full text, and that text's entities, in an object of their own.
        long_form = tweet.get("extended_tweet") or _get_v2_field(tweet, "note_tweet") or {}
        texts = (form.get(name) for form in (long_form, tweet) for name in ("full_text", "text"))
        properties = {
            "text": next(filter(None, texts), None),
            "createdAt": _parse_time(tweet.get("created_at")),
        }
        tweet_id = _parse_id(tweet)
        self.nodes.append(NodeRecord(TWEET, tweet_id, self.retrieved_at, properties))
        if author := tweet.get("user") or tweet.get("author") or tweet.get("author_id"):
            author_id = self._add_account(author, self.retrieved_at)
            self.relationships.append(("POSTED", author_id, tweet_id))
        entities = tweet.get("entities", {}) | long_form.get("entities", {})
        for mention in entities.get("user_mentions", entities.get("mentions", ())):
            self._add_mention(tweet_id, mention, ids_by_username)
        references = [
            (type_name, tweet_id, self._add_tweet(referenced, ids_by_username))
            for type_name, referenced in _referenced_tweets(tweet)
        ]
        self.relationships += references
        return tweet_id

    def _add_mention(self, tweet_id: str, mention: Json, ids_by_username: dict[str, str]) -> None:
        user = {"id": ids_by_username.get(mention.get("username", "").lower())} | mention
        if user["id"] in (None, -1, "-1"):
            self.unknown_mentions += 1
            return
        # When twarc flattens a page, it puts the account's current record in the mention.
        is_full_record = "created_at" in user or "public_metrics" in user
        account_id = self._add_account(user, self.retrieved_at if is_full_record else _MENTION_TIME)
        self.relationships.append(("MENTIONS", tweet_id, account_id))


def split_responses(value: Json) -> list[Json]:
    """Return the responses in a JSON value. An array is one response if it holds records."""
    if not isinstance(value, list) or not value:
        return [value]
    first = value[0]
    is_record = isinstance(first, dict) and ("id" in first or "id_str" in first)
    return [value] if is_record and "__twarc" not in first else value


def read_page(response: Json, default_list: ListId | None) -> Page:
    """Read one response. `default_list` is for a page of a list that was saved without its URL.

    Raise ValueError, KeyError, TypeError or AttributeError if it has no known shape.
    """
    if isinstance(response, list):
        response = {"statuses": response}
    elif not isinstance(response, dict):
        response = {"ids": [_parse_id(response)]}
    request = response.get("__twarc", {})
    page = Page(_parse_time(request.get("retrieved_at")) or _UNDATED_PAGE_TIME)
    list_url = _LIST_URL.search(request.get("url", ""))
    list_id = None if "url" in request else default_list
    if list_url:
        list_id = ListId(kind=list_url[2], account_id=list_url[1])

    includes = response.get("includes", {})
    included_users = includes.get("users", ())
    ids_by_username = {user["username"].lower(): _parse_id(user) for user in included_users}
    for record in (*included_users, *_get_v2_field(includes, "tweets")):
        page.add_record(record, ids_by_username)

    data = response.get("data", [])
    if isinstance(data, dict):
        data = [data]
    # Without its URL, only `meta` tells a v2 list of accounts from a lookup of accounts.
    looks_like_list = (
        "meta" in response and "url" not in request and all("username" in item for item in data)
    )
    is_v2_list = (list_url and ("meta" in response or data)) or (
        looks_like_list and (data or list_id)
    )
    is_single_record = "id" in response or "id_str" in response

    if "ids" in response or "users" in response:
        v1_states: dict[int | None, PageState] = {None: "unknown", 0: "last"}
        state = v1_states.get(response.get("next_cursor"), "more")
        page.add_list(list_id, response.get("ids", response.get("users")), state)
    elif is_single_record and list_url:
        page.add_list(list_id, [response], "unknown")
    elif is_single_record:
        page.add_record(response, ids_by_username)
    elif not data and _is_access_denied(response):
        if list_id:
            page.add_list(list_id, [], "protected")
    elif is_v2_list:
        has_more = response.get("meta", {}).get("next_token")
        page.add_list(list_id, data, "more" if has_more else "last")
    elif response.keys() & {"data", "statuses", "meta"}:
        for record in (*data, *response.get("statuses", ())):
            page.add_record(record, ids_by_username)
    else:
        error = next(iter(response.get("errors", ())), response)
        message = error.get("detail") or error.get("message") or error.get("error")
        raise ValueError(f"it is an error: {message}" if message else _UNKNOWN_RESPONSE)
    return page


def _referenced_tweets(tweet: Json) -> list[tuple[str, Json]]:
    """Return the tweets that one replies to, retweets or quotes, with the relationship's type."""
    references = [
        (_V2_REFERENCES[referenced["type"]], referenced)
        for referenced in _get_v2_field(tweet, "referenced_tweets")
    ]
    for name, type_name in _V1_EMBEDDED_TWEETS.items():
        if embedded := tweet.get(name):
            references.append((type_name, embedded))
    for name, type_name in _V1_TWEET_IDS.items():
        if referenced_id := tweet.get(f"{name}_str") or tweet.get(name):
            references.append((type_name, {"id": referenced_id}))
    return references


def _get_v2_field(record: Json, name: str) -> Json:
    """Return a field under either of its names, since X is renaming `tweet` to `post`."""
    return record.get(name) or record.get(name.replace("tweet", "post")) or ()


def _is_access_denied(response: Json) -> bool:
    """Return True for the error that v1.1 or v2 gives for a protected account."""
    error_types = (error.get("type", "") for error in response.get("errors", ()))
    return response.get("error") == "Not authorized." or any(
        error_type.endswith("not-authorized-for-resource") for error_type in error_types
    )


def _parse_id(value: Json) -> str:
    """Return the id of a record, or a bare id, as text. `id_str` is exact where `id` may not be."""
    text = str(value.get("id_str", value.get("id")) if isinstance(value, dict) else value)
    if not re.fullmatch("[0-9]{1,30}", text):
        raise ValueError(f"{text[:40]} is not an id")
    return text


def _parse_time(text: str | None) -> datetime | None:
    """Parse v2's ISO 8601, or v1.1's `Wed Oct 10 20:19:24 +0000 2018`."""
    if not text:
        return None
    time = datetime.fromisoformat(text) if text[0].isdigit() else parsedate_to_datetime(text)
    return time.replace(tzinfo=time.tzinfo or UTC)

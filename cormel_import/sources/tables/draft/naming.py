"""Interpret the names of tables and columns, and make names for labels and relationship types.

A name is compared as its *words*: `SupportRepId` is ["support", "rep", "id"].
"""

import re
from collections.abc import Collection
from itertools import combinations

from cormel_import.sources.tables.draft.importer_headers import parse_field

_ID_WORDS = ("id", "key", "uuid", "guid", "code", "number", "no", "nr", "num", "sku", "isbn")
# These are recognised even at the end of a word, as in `custkey`, but not in `paid` or `monkey`.
_ID_SUFFIXES = ("key", "code", "number", "uuid", "id")
_NOT_IDS = re.compile(r"(pa|val|gr|flu|liqu|sol|ac|hybr|andro|rap|hum|vo|b|k|m)id|(mon|tur|hoc)key")
_COUNTER_WORDS = re.compile(r"line|seq|pos|index|idx|rank|version|number$|^n[or]$")
_START_WORDS = ("from", "source", "src", "start", "origin")
_END_WORDS = ("to", "target", "dst", "dest", "destination", "end")
_PARENT_WORDS = re.compile(
    r"parent|manager|boss|supervisor|reportsto|referr|mentor|previous|replyto"
)
_ROLE_WORDS = re.compile(
    r"follow|friend|sender|recipient|receiver|author|owner|buyer|seller|creat|assignee|reporter"
)
# These are roles even without `id`. Others, such as `followers`, may be counts.
_ROLE_NOUNS = (
    "follower",
    "followee",
    "friend",
    "sender",
    "recipient",
    "author",
    "owner",
    "creator",
    "moderator",
)
_PASSIVE_WORDS = re.compile(r"followee|followed|following|recipient|receiver|payee|callee")
_PERSON_WORDS = ("user", "person", "account", "customer", "client", "employee", "member", "staff")
_TIME_WORDS = ("date", "time", "timestamp", "ts", "at", "since")
_PREPOSITIONS = ("to", "by", "of", "in")
_IRREGULAR_PLURALS = {"people": "person", "children": "child"}
_CAMEL_CASE_BOUNDARY = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
_MAX_PREFIX_LETTERS = 3
_MIN_ABBREVIATION_LETTERS = 3


def split_words(name: str) -> list[str]:
    """Return a name's words in lower case, however it separates them."""
    spaced = re.sub(_CAMEL_CASE_BOUNDARY, " ", plain_name(name))
    return re.findall(r"[^\W_]+", spaced.lower())


def plain_name(column: str) -> str:
    """Return a name without what an importer's header adds, as in `~id` and `code:string`."""
    if field := parse_field(column):
        return field.name or field.type.upper()
    return column.lstrip("~:") or column


def column_words(columns: Collection[str]) -> dict[str, list[str]]:
    """Return each column's words, less a short prefix that all have, as the `l` of `l_orderkey`."""
    words_by_column = {column: split_words(column) for column in columns}
    prefixes = {words[0] if len(words) > 1 else "" for words in words_by_column.values()}
    is_shared = len(words_by_column) > 1 and len(prefixes) == 1
    are_set_apart = all(re.match(r"[^\W_]+_", plain_name(column)) for column in columns)
    if is_shared and are_set_apart and 0 < len(prefixes.pop()) <= _MAX_PREFIX_LETTERS:
        return {column: words[1:] for column, words in words_by_column.items()}
    return words_by_column


def id_subject(words: list[str]) -> list[str] | None:
    """Return the words for what a column is the id of, or None if it is not called like an id.

    `customer_id` and `customer_id_2` give ["customer"], and a bare `id` gives an empty list.
    """
    words = _without_number(words)
    if not words:
        return None
    *leading, last = words
    if last in _ID_WORDS:
        return leading
    if _NOT_IDS.fullmatch(last):
        return None
    for suffix in _ID_SUFFIXES:
        if last.endswith(suffix):
            return [*leading, last.removesuffix(suffix)]
    return None


def _without_number(words: list[str]) -> list[str]:
    """Drop the number that tells two columns of one kind apart, as in `user1` and `user2`."""
    last = "".join(words[-1:]).rstrip("0123456789")
    return [*words[:-1], last] if last else words[:-1]


def is_whole_name_of(words: list[str], table: str) -> bool:
    """Return True if a column has a table's whole name and no more, as `Tag.id` has for `tags`."""
    subject = _without_number(id_subject(words) or words)
    return singular("".join(subject)) == singular("".join(split_words(table)))


def is_named_after(words: list[str], table: str, exactly: bool = False) -> bool:
    """Return True if a column is named after a table, as `custkey` is after `customers`.

    Unless `exactly` is set, other words may come first, as in `billing_customer_id`.
    """
    subject = id_subject(words) or words
    is_id = id_subject(words) is not None
    table_words = split_words(table)
    # A table's name may have a prefix too, as `dim_customers` has.
    table_names = {singular("".join(table_words[start:])) for start in range(len(table_words))}
    if is_whole_name_of(words, table):
        return True
    for start in range(1 if exactly else len(subject)):
        name = singular("".join(subject[start:]))
        if name in table_names:
            return True
        may_abbreviate = is_id and len(name) >= _MIN_ABBREVIATION_LETTERS
        if may_abbreviate and any(table_name.startswith(name) for table_name in table_names):
            return True
    return False


def is_role_in(words: list[str], table: str) -> bool:
    """Return True if a column is a role, such as `sender_id`, and the table is one of people."""
    subject = id_subject(words)
    is_role = _ROLE_WORDS.match("".join(subject)) if subject else "".join(words) in _ROLE_NOUNS
    last_table_word = "".join(split_words(table)[-1:])
    return bool(is_role) and singular(last_table_word) in _PERSON_WORDS


def is_counter(words: list[str]) -> bool:
    """Return True for a column such as `line_number`, which counts rows within something."""
    return bool(_COUNTER_WORDS.search("".join(words)))


def is_time(words: list[str]) -> bool:
    """Return True for a column such as `creation_date`, which may hold a number."""
    return bool(words) and words[-1] in _TIME_WORDS


def refers_to_parent(words: list[str]) -> bool:
    """Return True for a column such as `manager`, which usually refers to its own table."""
    return bool(_PARENT_WORDS.search("".join(words)))


def edge_side(words: list[str]) -> str | None:
    """Return "start" or "end" for a column of an edge list, such as `source`, and else None."""
    if words and words[0] in _START_WORDS:
        return "start"
    if words and words[0] in _END_WORDS:
        return "end"
    return None


def is_end_of_node(words: list[str], table: str = "") -> bool:
    """Return True for `source`, `from_id` and `from_user`, but not for `from_age`."""
    rest = words[1:]
    is_node = "".join(rest) in ("", "node", "vertex") or id_subject(rest) is not None
    return bool(edge_side(words)) and (is_node or is_named_after(rest, table))


def is_passive(words: list[str]) -> bool:
    """Return True for a column such as `followee_id`, to which a relationship should point."""
    return edge_side(words) == "end" or bool(_PASSIVE_WORDS.match("".join(words)))


def are_numbered_nodes(first: list[str], second: list[str]) -> bool:
    """Return True for two columns such as `node_1` and `node_2`."""
    stems = {"".join(_without_number(words)) for words in (first, second)}
    return first != second and len(stems) == 1 and stems <= {"node", "vertex", "id"}


def singular(word: str) -> str:
    """Return the singular of an English noun, by the common rules."""
    if word in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[word]
    if re.search(r"(ss|us|is|series|species|news)$", word):
        return word
    if re.search(r"(ss|x|ch|sh|status)es$", word):
        return word.removesuffix("es")
    return re.sub(r"(?<!mov)(?<!cook)ies$", "y", word).removesuffix("s") or word


def label_for(table: str) -> str:
    """Return the label for a table's nodes: `order_lines` gives OrderLine."""
    *leading, last = split_words(table) or ["Row"]
    return "".join(word.capitalize() for word in (*leading, singular(last)))


def type_for_join_table(table: str, start_table: str, end_table: str) -> str:
    """Return the type for a table of relationships.

    `order_lines` gives ORDER_LINES. `person_knows_person` gives KNOWS, as it names both its ends.
    """
    words = split_words(table) or ["row"]
    for first, stop in combinations(range(1, len(words)), 2):
        if is_whole_name_of(words[:first], start_table) and is_whole_name_of(
            words[stop:], end_table
        ):
            verb = words[first:stop]
            return "_".join(words if verb == ["to"] else verb).upper()
    return "_".join(words).upper()


def type_for_foreign_key(words: list[str], target: str) -> str:
    """Return the type for a foreign key: `reports_to` gives REPORTS_TO, `custkey` HAS_CUSTOMER."""
    subject = id_subject(words)
    type_words = words if subject is None else subject
    if any(character.isdigit() for character in "".join(words)):
        # Only its number tells `team_id_2` from `team_id_1`.
        type_words = [word for word in words if word not in _ID_WORDS]
    elif not type_words or is_named_after(words, target, exactly=True):
        type_words = split_words(label_for(target))
    if type_words[-1] not in _PREPOSITIONS:
        type_words = ["has", *type_words]
    return "_".join(type_words).upper()

"""What the names of tables and columns suggest, and names for labels and types."""

import re
from collections.abc import Collection

from cormel_import.sources.tables.draft.importer_headers import field_of

_IDS = ("id", "key", "uuid", "guid", "code", "number", "no", "nr", "num", "sku", "isbn")
# These are told even at the end of a word, as in custkey.
_ENDINGS = ("key", "code", "number", "uuid", "id")
_NO_IDS = re.compile(r"(pa|val|gr|flu|liqu|sol|ac|hybr|andro|rap|hum|vo|b|k|m)id|(mon|tur|hoc)key")
_COUNTERS = re.compile(r"line|seq|pos|index|idx|rank|version|number$|^n[or]$")
_STARTS = ("from", "source", "src", "start", "origin")
_ENDS = ("to", "target", "dst", "dest", "destination", "end")
_ABOVE = re.compile(r"parent|manager|boss|supervisor|reportsto|referr|mentor|previous|replyto")
_ROLES = re.compile(
    r"follow|friend|sender|recipient|receiver|author|owner|buyer|seller|creat|assignee|reporter"
)
_PEOPLE = ("user", "person", "account", "customer", "client", "employee", "member", "staff")


def words(name: str) -> list[str]:
    """`SupportRepId`, `support_rep_id` and `Support rep ID` have the same."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", plain_name(name))
    return re.findall(r"[^\W_]+", spaced.lower())


def plain_name(column: str) -> str:
    """Without what a header for a graph's importer adds, as in `~id` and `code:string`."""
    if field := field_of(column):
        return field.name or field.type.upper()
    return column.lstrip("~:") or column


def stems(columns: Collection[str]) -> dict[str, list[str]]:
    """Each column's words, without a short prefix that all of them have, as in l_orderkey."""
    own = {column: words(column) for column in columns}
    firsts = {w[0] if len(w) > 1 else "" for w in own.values()}
    is_prefix = len(own) > 1 and len(firsts) == 1 and 0 < len(firsts.pop()) <= 3
    return {column: w[1:] if is_prefix else w for column, w in own.items()}


def thing(stem: list[str]) -> list[str] | None:
    """What a column is the id of: nothing for `id`, and None if it is not called like an id."""
    if stem[-1:] and stem[-1] in _IDS:
        return stem[:-1]
    for ending in _ENDINGS if stem and not _NO_IDS.fullmatch(stem[-1]) else ():
        if stem[-1].endswith(ending):
            return [*stem[:-1], stem[-1].removesuffix(ending)]
    return None


def names_table(stem: list[str], table: str, exactly: bool = False) -> bool:
    """Whether a column is called after a table, as `billing_customer_id` and `custkey` are."""
    own, whole = thing(stem) or stem, words(table)
    tables = {singular("".join(whole[n:])) for n in range(len(whole))}
    for start in range(1 if exactly else len(own)):
        name = singular("".join(own[start:]))
        is_short = thing(stem) is not None and len(name) >= 3
        if any(name == t or (is_short and t.startswith(name)) for t in tables):
            return True
    return False


def names_role(stem: list[str], table: str) -> bool:
    """Whether a column such as `sender_id` would be someone in this table."""
    is_role = _ROLES.match("".join(thing(stem) or ()))
    return bool(is_role) and singular("".join(words(table)[-1:])) in _PEOPLE


def is_counter(stem: list[str]) -> bool:
    return bool(_COUNTERS.search("".join(stem)))


def points_up(stem: list[str]) -> bool:
    return bool(_ABOVE.search("".join(stem)))


def side(stem: list[str]) -> str | None:
    """`start` or `end`, for the columns of an edge list."""
    first = "".join(stem[:1])
    return "start" if first in _STARTS else "end" if first in _ENDS else None


def singular(word: str) -> str:
    if word in ("people", "children"):
        return {"people": "person", "children": "child"}[word]
    if re.search(r"(ss|us|is|series|species|news)$", word):
        return word
    if re.search(r"(ss|x|ch|sh|stat[u]s)es$", word):
        return word[:-2]
    return re.sub(r"(?<!mov)(?<!cook)ies$", "y", word).removesuffix("s") or word


def label_for(table: str) -> str:
    *first, last = words(table) or ["Row"]
    return "".join(word.capitalize() for word in (*first, singular(last)))


def type_for(stem: list[str], target: str) -> str:
    """`reports_to` gives REPORTS_TO, and `custkey` HAS_CUSTOMER."""
    own = thing(stem) if thing(stem) is not None else stem
    if not own or names_table(stem, target, exactly=True):
        own = words(label_for(target))
    return "_".join(own if own[-1] in ("to", "by", "of", "in") else ["has", *own]).upper()

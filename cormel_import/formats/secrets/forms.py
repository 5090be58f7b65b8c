"""Find e-mail addresses, and credentials that their format or a surrounding command reveals."""

import re
from collections.abc import Iterator

from cormel_import.formats.secrets.assignments import Range
from cormel_import.formats.secrets.names import is_placeholder, is_strong_name

# The prefixes of tokens from GitHub, GitLab, Slack, Stripe, Google, AWS and others.
VENDOR_PREFIX = (
    r"gh[pousr]_|github_pat_|glpat-|gls[ac]_|xox[a-z]-|xapp-|[sr]k[_-]|whsec_|AIza|ya29\.|npm_"
    r"|hvs\.|SG\.|A[KS]IA|hf_|shp(?:at|ca|pa|ss)_|pypi-Ag|do[opr]_v1_|dckr_pat_|GOCSPX-"
)

_EMAIL = re.compile(
    r"(?<![\w.+-])[.+-]*+(?P<address>\w(?>(?:[\w.+-]|'(?=\w)){0,255})[@\uff20]"
    r"(?:[\w-]{1,63}+\.){1,10}(?P<ending>[^\W\d_]{2,63}))"
)
# As in `logo@2x.png`. None of these is a top-level domain.
_FILE_EXTENSIONS = {"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service"}
_ARGUMENT = r"(?:'(?P<single>[^']*+)|\"(?P<double>[^\"]*+)|(?P<bare>[^\s'\";]++))"
# The secret is the last named group that matches.
_CREDENTIALS = [
    re.compile(pattern)
    for pattern in (
        # A URL's user and password, which may hold `@`; and a password that holds `/`, `?` or `#`.
        r"://(?P<secret>[^\s/?#\"<>]{1,2000})@",
        r"://(?P<secret>[^\s/:@]{0,256}+:(?![0-9]{1,5}[/?#])[^\s@]{1,256}+)@",
        # The same without a scheme, as in `user:password@tcp(host)` and Oracle's `user/password@`.
        r"(?<![^\s\"'(=,])(?!mailto:|[0-9]++:)[\w.-]{1,64}+:(?!//|\\/)(?P<secret>[^\s@]{1,256}+)"
        r"@(?!sha[0-9])",
        r"\b(?:sqlplus|expdp|impdp) (?:-\w++ )?\w++/(?P<secret>[^\s@]++)",
        # The options and commands of curl, MySQL, Redis and others that take a password.
        r"(?<![\w-])(?:-u ?|--user[ =])['\"]?[^\s:]{1,256}+:(?P<secret>[^\s'\"]++)",
        rf"\b(?:mysql|mariadb)[a-z-]{{0,8}}+(?: [^\s]{{1,100}}+){{0,12}}? -p{_ARGUMENT}",
        rf"\b(?:sshpass|login|mongo[a-z]{{0,7}}+)(?: [^\s]{{1,100}}+){{0,12}}? -p ?{_ARGUMENT}",
        rf"\bredis-cli(?: [^\s]{{1,100}}+){{0,12}}? -a {_ARGUMENT}",
        r"(?:^|HELLO [23] )AUTH (?:[^\s]++ )?(?P<secret>[^\s]++)$",
        rf"(?i)\bidentified (?:with \w++ )?by {_ARGUMENT}",
        r"\b(?i:bearer)[ +](?!(?:[A-Z]?[a-z]{1,14}+)(?![\w~+/-]|\.\w))(?P<secret>[\w.~+/-]++=*+)",
        r"\bBearer (?!(?i:token|auth|scheme|prefix|header))(?P<secret>[A-Za-z]++)(?:[\"']|$)",
        r"\b(?i:basic) (?P<secret>(?=[a-zA-Z][a-z]*+[A-Z0-9+/=])[A-Za-z0-9+/]{8,}+=*+)",
        r"(?<![\w-])(?P<secret>eyJ[\w-]{8,}+(?>(?:\.[\w-]++){0,4}))",
        rf"(?<![\w-])(?P<secret>(?:{VENDOR_PREFIX})(?=[\w.-]{{0,200}}?[0-9A-Z])[\w.-]{{16,}}+)",
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?P<secret>(?>(?:(?!-----END).)+))",
        r"(?:hooks\.slack\.com/services|/api/webhooks|/webhookb2)/(?P<secret>[\w/@-]{16,}+)",
        r"/bot(?P<secret>[0-9]++:[\w-]{16,}+)",
    )
]
_INSERT = re.compile(r"\((?P<columns>[\w\s,\"`\[\]]{1,2000}+)\)\s{0,9}+VALUES\b", re.I)
_SQL_STRING = re.compile(r"'((?>(?:[^']|'')*))'?")


def find_email_addresses(text: str) -> Iterator[Range]:
    """Yield the range of each e-mail address."""
    for match in _EMAIL.finditer(text):
        if match["ending"].lower() not in _FILE_EXTENSIONS:
            yield match.span("address")


def find_recognisable_secrets(text: str) -> Iterator[Range]:
    """Yield the range of each credential that needs no name to be recognised."""
    for pattern in _CREDENTIALS:
        for match in pattern.finditer(text):
            if not is_placeholder(match[match.lastgroup or 0]):
                yield match.span(match.lastgroup or 0)
    yield from _find_inserted_strings(text)


def _find_inserted_strings(text: str) -> Iterator[Range]:
    """Yield every string among the values of an SQL INSERT, if a column holds a credential."""
    for insert in _INSERT.finditer(text):
        if any(map(is_strong_name, re.findall(r"\w+", insert["columns"]))):
            literals = _SQL_STRING.finditer(text, insert.end())
            yield from (literal.span(1) for literal in literals if literal[1])
            return

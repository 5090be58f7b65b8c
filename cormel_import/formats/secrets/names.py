"""Recognise the names of fields that hold credentials, and values that cannot be credentials.

A *strong* name, such as `api_key`, can mean nothing else. A *weak* one, such as `auth`, is also an
ordinary word, so it counts only where a value is clearly assigned to it.
"""

import re
from functools import lru_cache

_PASSWORD = r"passw(or)?[dt]|passphrase|passcode|pwd|(\b|_)(pass|pw|pswd?)"
_TOKEN = (
    r"secret|token|credential|(\b|_)cred|jwt|authori[sz]ation|cookie"
    r"|(api|access|private|secret|account|client|app|auth|signing|encryption|master|licen[cs]e"
    r"|subscription|functions|shared|consumer|write|admin|ssh)[ _.-]?key"
    r"|client[_.-]?assertion|code[_.-]?verifier|saml(response|request)"
)
_SUFFIX = r"id|value|hash|string|text|raw|base(64)?|b64|confirm(ation)?|old|new|v?[0-9]{1,3}"
_WEAK = (
    r"o?auth|authn|authentication|bearer|sig|signature|hmac|t?otp|pin|cv[cv]|csrf|xsrf|sas|sid"
    r"|(j|php)?sess(ion)?[_.-]?(id|key)?|(access|recovery|reset|verification|mfa|2fa)[_.-]?code"
)

_PASSWORD_NAME = re.compile(rf"({_PASSWORD})[0-9]?$", re.I)
_STRONG_NAME = re.compile(rf"({_PASSWORD}|{_TOKEN})s?([_.-]?({_SUFFIX}))?$", re.I)
_WEAK_NAME = re.compile(
    rf"(^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))({_WEAK})([_.-]?(header|value|code|data|[0-9]{{1,3}}))?$",
    re.I,
)
# Elsewhere, as in `cache.key`, a key is only an identifier. `STRIPE_KEY` is a variable's name.
_KEY_NAME = re.compile(
    r"(^|\.)x[_-][\w-]*key$|(header|metadata|query|param)s?\.(.*[_-])?key$|(?-i:[A-Z]_KEY)$", re.I
)
# A language model's tokens are pieces of text.
_MODEL_TOKENS = re.compile(r"(input|output|max|prompt|completion|total)[_.-]?tokens$", re.I)
# An attribute with one of these words is not compared, unless it only describes a credential.
_SENSITIVE_WORD = re.compile(
    r"authori[sz]ation|cookie|passw|pwd|secret|token(?!i[sz])|credential|(api|access|private).?key"
    r"|jwt",
    re.I,
)
_DESCRIPTION = re.compile(
    r"[_.-](type|kind|version|issuer|provider|source|algorithm|scope|status|expired|valid|count)$",
    re.I,
)

# A placeholder, a switch, or the name of a way to log in.
_PLACEHOLDER = re.compile(
    r"\W*|\$[0-9]{1,3}|%s|true|false|yes|no|on|off|null|none|nil|undefined|redacted|enabled"
    r"|disabled|active|anonymous|basic|bearer|oauth2?|unknown|empty",
    re.I,
)
_FAILURE = (
    r"err|error|exception|failed|failure|invalid|expired|revoked|missing|denied|exceeded|timeout"
    r"|mismatch|required|malformed|unauthori[sz]ed|unauthenticated|unavailable|forbidden"
)
# An error's code starts or ends with such a word, as in `invalid_grant` and `TokenExpiredError`.
_ERROR_CODE = re.compile(
    rf"(?i:{_FAILURE})(_[A-Z_]+|[A-Z][A-Za-z]+|_(grant|client|request|scope|token|signature))?"
    rf"|[A-Za-z_]+(_|(?=[A-Z]))(?i:{_FAILURE})"
    # Or a sentence starts, as in `context canceled`.
    r"|context|not|cannot|unable"
)
_MAX_ERROR_CODE_LENGTH = 60


@lru_cache(maxsize=1 << 12)
def is_secret_name(name: str) -> bool:
    """Return True if a field, header or parameter of this name holds a credential."""
    return is_strong_name(name) or bool(_WEAK_NAME.search(name) or _KEY_NAME.search(name))


def may_be_shown(name: str) -> bool:
    """Return False for an attribute that a report must not show, even with its values masked."""
    if not _SENSITIVE_WORD.search(name):
        return True
    return bool(_DESCRIPTION.search(name) or _MODEL_TOKENS.search(name))


def is_strong_name(name: str) -> bool:
    """Return True for a name that can mean nothing but a credential, unlike `auth` or `session`."""
    return bool(_STRONG_NAME.search(name)) and not _MODEL_TOKENS.search(name)


def is_password_name(name: str) -> bool:
    """Return True for the name of a password, which may be any word."""
    return bool(_PASSWORD_NAME.search(name))


def is_placeholder(value: str) -> bool:
    """Return True for a value such as `?`, `null` or `true`, which can be no credential."""
    return bool(_PLACEHOLDER.fullmatch(value))


def is_error_code(value: str) -> bool:
    """Return True for a word such as `invalid_grant`, which says why a credential was refused."""
    return len(value) <= _MAX_ERROR_CODE_LENGTH and bool(_ERROR_CODE.fullmatch(value))

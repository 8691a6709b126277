"""Decides whether the value beside a word like `password` is a secret, or code, a placeholder or ordinary prose."""

from __future__ import annotations

import re

# Longer values are judged by their beginning.
_JUDGED_CHARS = 300
_PLACEHOLDER = re.compile(
    r"\[redacted.*|\$[({].*|\$[A-Z_][A-Z0-9_]*|\$[a-z_:]+|\$\d|%\(?\w+[%)]s?|%[sv]|[#]?\{[\w{ ].*|<.*|\[[A-Za-z _-]+\]?"
    r"|[\W_]*|[\w-]{0,16}(?:\.\.\.|…|\*{3,})\w{0,4}|(?i:(?:\w{1,8}[_-]){0,3}x{3,}"
    r"|(?:[a-z]{1,4}-){0,2}(?:your|example|dummy|fake|placeholder|replace|insert)[a-z_ -]*|[a-z_ -]*[_ -]here"
    r"|change[_-]?me|(?:(?:my|the|new|old|db|test|user|api|access|auth)[_-]?)?(?:password|passwd|pass|pwd|token|key)"
    r"|none|null|nil|undefined|true|false|redacted|hidden|masked|todo|tbd|(?:env|op|vault|arn|file):.*)",
    re.DOTALL,
)
_CODE = re.compile(
    r"[*&!(]?[A-Za-z_][A-Za-z_]*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*[(\[<{](?!\d+[A-Za-z])[^!@#%^~]*"  # a call or an index
    r"|[*&!]?[A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]+\d{0,3})+!?|[A-Za-z_]\w{0,15}\.[a-z_]\w{0,30}\(.*"  # an attribute
    r"|[a-z_][a-z0-9_]*\([a-z_]+(?:\)\..*)?|[a-z_.]+\)[.,)].*"  # a call, or the last argument of one
    r"|[A-Z][A-Za-z]+\d{0,3}(?:Token|Key|Credentials?|Array)"  # a type
    r"|[A-Z][A-Z0-9]{0,11}(?:_[A-Z]+\d{0,2})+"  # the name of a variable in the environment
    r"|(?:~|\.{1,2}|/[a-z]+)/[\w./-]+|\w+://.*|[(\[{].*"
)
_IDENTIFIER = re.compile(r"[*&_]{0,2}[A-Za-z][a-z]*+(?:[_-][A-Za-z]++|[A-Z][a-z]++)+")
_TERM = re.compile(
    r"(?i)(?:sha|md|aes|rsa|utf|base|argon|pbkdf|hs|rs|es|ed|oauth|ipv|pkcs|x|v|u?int|bytes|fido|k)[-#]?\d{1,5}(?:id|s)?"
    r"(?:[-/][a-z]+\d{0,3})*|\d+\+?-[a-z-]+|\d{1,3}(?:[-+~.]\d{0,3})*|\d{4}-\d\d-\d\d|#\d+|[a-z-]+(?:/[a-z-]+)+\d?"
    r"|[a-z]\d{1,2}[a-z]|2fa(?:-[a-z]+)*|[\d.]{1,6}%|[a-z_]{1,20}=\d{1,6}[a-z]{0,2}"  # i18n, 2FA, 98%, TTL=60s
)
_ORDINARY_WORDS = frozenset(
    """str string text varchar bytes int bool boolean any object number input value self this that it them there here
    wrong right correct incorrect invalid valid empty blank weak strong short long simple complex easy hard bad good
    fine ok okay safe unsafe secure insecure secret private public plaintext plain cleartext clear random unique same
    different new old stale current default set unset reset sent kept known unknown shown given written chosen taken
    stolen forgotten lost gone read put left found absent present enough necessary unnecessary mandatory temporary
    not no yes what where below above elsewhere too also now again one mine ours yours theirs in on off out up
    bcrypt scrypt argon hash vault keychain keyring bitwarden lastpass keepass 1password stdin prompt flag option
    requires needs takes field argument parameter
    hex ascii unicode numeric alphanumeric static dynamic constant ready live""".split()  # noqa: SIM905
)
_WORD_ENDING = re.compile(r"(?:ed|ing|ly|[ai]ble|ive|al|ous|less|ful|ant|ent|tion)\Z")
# An issue's key, as in `PROJ-1234`.
_TICKET = re.compile(r"[A-Z][A-Z0-9]{1,9}-\d{1,6}")
_FILE = re.compile(
    r"[\w./~-]+\.(?:pem|key|crt|cer|p12|p8|pfx|jks|json|ya?ml|txt|env|gpg|asc|pub|[jt]sx?|py|go|md)(?::\d+)*"
)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_UNSPEAKABLE = re.compile(r"[^aeiouyAEIOUY\d][b-df-hj-np-tv-xz]{5}|[B-DF-HJ-NP-TV-XZ]{6}")
_HEX = re.compile(r"(?i)(?=.*\d)[0-9a-f]{6,}")


def is_generated(value: str, *, strictly: bool = False) -> bool:
    """Tells whether a value looks random, unlike a name or a path made of words, such as `postgres15-auth`.

    With `strictly` it must also be long, and not be a hash or a UUID, which are mostly public ids.
    """
    value = value[:_JUDGED_CHARS]
    if is_placeholder(value) or _FILE.fullmatch(value) or not value.isascii():
        return False
    if strictly and (_CODE.fullmatch(value) or re.fullmatch(r"(?i)(?:[a-z0-9]{1,20}[:_-])*+[0-9a-f-]+", value)):
        return False
    parts = re.findall(r"[A-Za-z0-9]+", value)
    random = sum(len(part) for part in parts if not _is_readable(part))
    return random >= (16 if strictly else 8) and 2 * random >= sum(map(len, parts))


def _is_readable(part: str) -> bool:
    """Random letters and digits change case or kind about every second character, and words far less often."""
    pieces = _PIECE.findall(part)
    numbers = sum(piece.isdigit() for piece in pieces)
    if part.isdigit():
        return len(part) <= 8
    if _HEX.fullmatch(part) or numbers > 2 or _UNSPEAKABLE.search(part):
        return False
    return len(pieces) <= 2 or len(part) >= (3.3 if len(part) >= 16 else 2.7) * (len(pieces) - part[-1].isdigit())


def is_slug(value: str) -> bool:
    """Tells whether a value is words and numbers joined by hyphens, dots or slashes, as names and paths are."""
    return bool(re.fullmatch(r"[A-Za-z0-9]++(?:[_./:-][A-Za-z0-9]++)++", value)) and not is_generated(value)


def is_placeholder(value: str) -> bool:
    """Tells whether a value only stands in for a secret, as `$TOKEN`, `<password>` and `changeme` do."""
    return bool(_PLACEHOLDER.fullmatch(value[:_JUDGED_CHARS]))


def is_password(value: str, *, literal: bool = False) -> bool:
    """Tells whether a value assigned to a password is a real one. A `literal` stood in quotes, so it is not code."""
    value = value[:_JUDGED_CHARS]
    if len(value) < 3 or is_placeholder(value):
        return False
    if literal:
        label = re.search(r"(?i)\b(?:password|required|must|invalid)\b.* | .*\bpassword\b|密码|^[\s,)]|\s$", value)
        return not (label or value in ("string", "str", "text") or re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value))
    variable = _IDENTIFIER.fullmatch(value) and re.search(r"(?i)(?:password|passwd|pwd|hash)\Z|^password", value)
    return not (variable or _CODE.fullmatch(value) or (value in _ORDINARY_WORDS and value != "secret"))


def is_password_in_prose(value: str, *, last: bool) -> bool:
    """Tells whether a value is a password where any word could stand. A plain word counts only if it is `last`."""
    value = value[:_JUDGED_CHARS]
    if len(value) < 4 or not is_password(value) or _TERM.fullmatch(value) or value.lower() in _ORDINARY_WORDS:
        return False
    if _TICKET.fullmatch(value) or _FILE.fullmatch(value):
        return False
    if re.search(r"\d|[A-Za-z][!@#$%^&*+=?~]+[A-Za-z]", value):
        return True
    word = value.rstrip("!?*").lower()
    plain = word in _ORDINARY_WORDS or _WORD_ENDING.search(word) or re.search(r"_|'|^[^-]*-[^-]*$", word)
    return last and not plain


def is_credential(value: str, *, literal: bool = False) -> bool:
    """Tells whether a value looks generated, as it must beside a word like `token`, which has many harmless uses."""
    value = value[:_JUDGED_CHARS]
    if len(value) < 8 or not re.fullmatch(r"[!-~]+", value) or is_placeholder(value):
        return False
    # Base64 and random punctuation can read as a path or a call.
    if len(value) >= 20 and "://" not in value and is_generated(value):
        return True
    if _CODE.fullmatch(value) or _TERM.fullmatch(value) or _FILE.fullmatch(value):
        return False
    if literal and "secret" in value.lower()[1:-1]:
        return True
    if re.search(r"\d", value):
        return not is_slug(value) and (len(value) >= 16 or bool(re.search(r"[A-Za-z]", value)))
    return len(value) >= 20 and not (_IDENTIFIER.fullmatch(value) or is_slug(value))

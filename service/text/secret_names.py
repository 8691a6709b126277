"""Decides from a name such as `DB_PASSWORD_PROD` or `existingSecret` what kind of value it stands before."""

from __future__ import annotations

import re
from typing import Literal

# A password may be any word. A credential is usually generated. A key is a secret only if it is clearly generated.
SecretKind = Literal["password", "credential", "key"]

PASSWORD = (
    r"pass(?:wor[dt]|wd|phrase|code)|(?:(?<=[_.-])(?<!proxy_)(?<!cgi_)|(?<=require)|(?<=store)|(?<=key))pass"
    r"|(?<!\$)pwd|(?<=[_.-])pw|(?<![a-z])psk|密[码碼]|口令|パスワード|비밀번호|[пП]ароль|contraseña"
)
CREDENTIAL = r"secret(?:_key_base)?|token|credentials?|key|auth|salt|(?<=[_.])pat|密钥|秘钥|令牌"
# Every name holds one of these, in lower case.
HINTS = (
    *("pass", "pw", "psk", "secret", "token", "credential", "key", "auth", "salt", "pat"),
    *("密码", "密碼", "口令", "钥", "令牌", "パスワード", "비밀번호", "пароль", "contraseña"),
)
# The further words of a name, as in `API_KEY_PROD`, `apiKeyProd` and `password2`. None of them names a secret, so that
# in `AUTH_TOKEN` the last such word decides.
SUFFIX = (
    r"(?:(?![_.-]?(?:pass\w*|pwd|secret|token|credentials?|key)(?-i:(?![a-z])))"
    r"(?:[_.-][A-Za-z0-9]{1,20}+|(?-i:[A-Z][a-z]{1,20}+)|\d{1,3}+)){0,4}"
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SECRET_KEY = re.compile(
    r"(?i)(?:api|access|secret|private|account|app|application|auth|client|master|signing|encryption|license|service"
    r"|role|subscription|admin|shared|session|consumer|deploy|write|hmac)[ _.-]?\Z"
)
_OPEN_KEY = re.compile(
    r"(?i)(?:cache|pub|public|primary|foreign|partition|sort|row|idempotency|publishable|gpg|object|s3|site|host)"
    r"[ _.-]?\Z"
)
_CURSOR = re.compile(r"(?i)(?:page|next|continuation|cancel|cancellation|sync|idempotency)[_-]?\Z")
# After one of these the value says something about a secret, and is not the secret.
_ABOUT = frozenset(
    """file path dir folder url uri endpoint host port name names id ids ref arn version type format kind mode method
    length len size count limit max min ttl expiry expires expiration timeout lifetime age at date policy pattern regex
    hash hashed digest fingerprint algorithm algo encoder prefix suffix header field label placeholder hint prompt
    message error text title input reset env var variable provider address user username email required enabled
    command cmd""".split()  # noqa: SIM905
)


def kind_of(before: str, word: str, suffix: str = "") -> SecretKind | None:
    """Returns what follows a name, or None if it is no secret. `word` is the part that names a secret."""
    if not _ABOUT.isdisjoint(part.lower() for part in _WORD.findall(suffix)):
        return None
    word = word.lower()
    if word == "key":
        return "credential" if _SECRET_KEY.search(before) else None if _OPEN_KEY.search(before) else "key"
    if word in ("auth", "salt", "pat"):
        return "credential" if before.endswith("_") and word == "auth" and not suffix else "key"
    if not re.fullmatch(CREDENTIAL, word):
        return "password"
    return None if _CURSOR.search(before) else "credential"


def kind_of_heading(heading: str) -> SecretKind | None:
    """Returns what a table's column holds, or None if it is no secret."""
    name = "_".join(heading.strip(" \t\"'`*\ufeff").split())
    found = re.fullmatch(rf"(?i)([\w.-]{{0,40}}?)({PASSWORD}|{CREDENTIAL})({SUFFIX})", name)
    return kind_of(*found.groups()) if found else None

"""Takes secrets out of text. Runs on every write and in hooks, so it needs the standard library only.

Every repetition is bounded or consumes what it has scanned, which keeps the time linear.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from treering.service.text import redaction_report, redaction_retries
from treering.service.text.secret_names import CREDENTIAL, HINTS, PASSWORD, SUFFIX, kind_of
from treering.service.text.secret_tables import redact_columns
from treering.service.text.secret_values import (
    is_credential,
    is_generated,
    is_password,
    is_password_in_prose,
    is_placeholder,
    is_slug,
)

_PASSES = 5
# In JSON a line break is a backslash and a letter, which is no part of the next word. Nor is Telegram's `bot`.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=/bot))"
_PROVIDER_KEYS = (
    r"sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{16,}",  # Anthropic, OpenAI, OpenRouter, Langfuse
    r"sk-[\w-]{20,}",  # OpenAI, and the many that copy it
    r"[sr]k_(?:live|test)_\w{12,}|whsec_[\w+/=]{20,}",  # Stripe
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}|gl(?:pat|rt|dt|ptt)-[\w-]{20,}(?:\.\w\w\.\w+)?",
    r"(?:AKIA|ASIA)[A-Z0-9]{16,}|LTAI[A-Za-z0-9]{12,}|AKID[A-Za-z0-9]{28,}",  # AWS, Alibaba, Tencent
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}[\w-]|GOCSPX-[\w-]{20,}",  # Google
    r"(?:xox[abeprs]|xapp)-[\w-]{16,}|(?<=hooks\.slack\.com/services/)[\w/]{20,}",
    r"(?<=/api/webhooks/)\d{17,20}/[\w-]{40,}|\d{8,10}:AA[\w-]{32,}",  # Discord, Telegram
    r"(?:hf|npm|gsk|r8|lin_api|ntn|sbp|do[opr]_v1|shp(?:at|ss|ca))_[A-Za-z0-9]{30,}",
    r"(?:xai|pplx|nvapi|tvly|pypi|hvs|PMAK)[-.](?=[\w-]{0,40}[A-Z])[\w-]{30,}|dapi[0-9a-f]{32,}",
    r"(?:dckr_pat|glsa|sntry[su]|lsv2_(?:pt|sk)|sb_secret)_[\w-]{24,}|ATATT[\w=-]{40,}|AGE-SECRET-KEY-1\w{40,}",
    r"SG\.[\w-]{16,64}\.[\w-]{16,}",  # SendGrid
    r"treering_[0-9a-f]{8}_[0-9a-f]{48}",
)
_PEM_LABEL = r"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
# What lies between the lines of a key: breaks, real or escaped, with quotes, diff signs or line numbers.
_GAP = r"""(?:\\{1,8}[nr]|[\s"',>#|→-]|\+(?=\s)|\d{1,6}[\t→:|]){0,40}+"""
_KEY_LINE = r"(?:[A-Za-z0-9+/=]|\\/){16,}+"
_KEY_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}+"
_KEY_END = r"(?:\\{1,8}[nr]|\r?\n){1,2}[A-Za-z0-9+/=]{1,15}+(?![^\r\n\\\"…])"

_NAME = rf"(?=[pstcka密口秘令パ비пП])(?P<name>{PASSWORD}|{CREDENTIAL})"
_QUOTED = r"""(?P<quote>\\{0,3}["'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,2000}+)(?P=quote)"""
_VALUE = (
    rf"""(?:{_QUOTED}|[“‘「](?P<curly>[^\n“‘「”’」]{{1,200}}+)[”’」]"""
    r"""|(?:\\{0,3}["'`])?(?![a-z_-]{1,40}: )(?P<bare>(?:(?![&;,][\w-]{1,40}=|</)[!#-&(-\[\]-_a-~])++))"""
)
# The start of a flag, and the gap before its value, in a shell command or in a list of arguments.
_FLAG, _NEXT = r"""(?<=[ "'])-""", r"""(?: |["'], ?(?=["']))"""
_LINE_BREAK = r"(?:\r?\n|\\n)"
# In `key="DB_PASSWORD" value="…"` and in a property list, the name is what follows `key`.
_NOT_A_PAIRS_KEY = (
    r"(?!key>[\w.-]{1,100}+</key>\s{0,60}+<string>)"
    r"""(?!key[\\"']{0,4} ?[=:] ?[\\"']{0,4}[\w.:-]{1,100}+[\\"',\s]{1,60}+(?:parameter)?value)"""
)
# What can stand between a name and its value.
_SIGNS = (
    # Two fields of one object, as in Kubernetes, CloudFormation, Terraform and XML settings.
    r"""[\\"']{0,4}(?:</\w{1,20}>)?(?:[\s,{]|\\n){1,60}+"""
    r"""(?:(?:type|description|sensitive) *[:=][^\n]{1,200}+\s{1,60}+){0,3}"""
    r"""[\\"'<]{0,4}(?:parameter|\w{1,20}:)?(?:value|default|string(?=>))[\\"']{0,4} {0,20}[:=>] ?""",
    # A YAML value that starts on the next line.
    rf": [|>][+-]?{_LINE_BREAK} {{1,40}}+(?=\S++[ \t]*(?:{_LINE_BREAK}|\Z))",
    # A value that stands alone on the line below its label, perhaps in a code block.
    rf"[:：](?:\*\*)?[ \t]{{0,8}}(?P<below>(?:\s{{0,2}}```\w{{0,10}})?{_LINE_BREAK}{{1,2}})"
    rf"(?![\w.-]{{1,100}}=[^=\s])(?=[^\s:]{{1,2000}}+[ \t]{{0,8}}(?:{_LINE_BREAK}|\Z))",
    # A default, for a variable that is not set.
    r""":-|["'\])]{0,2} (?:\|\||\?\?|\?:|or) (?=["'])""",
    r"""[\\"'\]*`]{0,4}(?:: ?&?(?:str|string)(?= =)| string(?= =))?[ \t]{0,40}(?:[:?]=|=>|=(?!=)|:(?!:)|：)"""
    r"(?:\*\*(?= ))?[ \t]{0,40}",
    r"""["']?>(?=[^<\s]{1,2000}</)""",
    # An argument, as in `setPassword("…")` and `define('DB_PASSWORD', '…')`.
    r"""(?P<call>\(|\\{0,3}["'], {0,20}(?:default=)?)(?=\\{0,3}["'])""",
    # The next cell of a table's row.
    r"(?P<cell>[`*]{0,3} {0,60}\| {0,60})(?=\S{1,2000}+ {0,80}\|)",
)
_SIGN = rf"(?P<sign>{'|'.join(_SIGNS)})"
_CLAUSE_END = re.compile(r"[ \t]{0,8}(?:[\r\n，。；#]|\\n|--|\Z)")
_CHANGING = re.compile(r"(?i)\b(?:chang|set|reset|updat|rotat)")


class _Rule(NamedTuple):
    hints: tuple[str, ...]  # the lower-cased text holds one of these, or the pattern is not tried
    pattern: str
    replace: Callable[[re.Match[str]], str]


def redact(text: str, *, also: Callable[[str], str] = str) -> str:
    """Replaces each secret with a marker such as `[redacted-password]`. Doing it twice changes nothing.

    `also` redacts what the rules here have left.
    """
    original = text
    # A marker can give the text beside it a word boundary that it lacked.
    for _ in range(_PASSES):
        text, before = also(_apply_rules(text)), text
        if text == before:
            break
    if text != original:
        redaction_report.note(text)
        redaction_retries.note_original(original)
    return text


def is_redacted(text: str) -> bool:
    """Tells whether a text has a marker. Two such texts may have differed, however equal they are now."""
    return "[redacted-" in text


def _apply_rules(text: str) -> str:
    lowered = text.lower()
    for rule in _RULES:
        for hint in rule.hints:
            if hint in lowered:
                text = _compiled(rule.pattern).sub(rule.replace, text)
                break
    return redact_columns(text) if "\n" in text and any(hint in lowered for hint in HINTS) else text


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern on first use, so that a hook pays only for those that its text calls for."""
    return re.compile(pattern, re.ASCII)


def _marked(match: re.Match[str], group: str | int, label: str, length: int | None = None) -> str:
    start, end = match.span(group)
    end = end if length is None else start + length
    return f"{match.string[match.start() : start]}[redacted-{label}]{match.string[end : match.end()]}"


def _private_key(match: re.Match[str]) -> str:
    return "[redacted-private-key]" if match["body"] else match[0]


def _provider_key(match: re.Match[str]) -> str:
    key = match[0]
    wordy = re.fullmatch(r"sk(?:[_-][A-Za-z0-9]{1,14}){3,}", key) and not is_generated(key)
    return key if wordy or re.search(r"(?i)[_-](?:x{8,}|your[\w-]{0,40})\Z", key[-200:]) else "[redacted-key]"


def _unless_placeholder(label: str, match: re.Match[str]) -> str:
    value = match["value"]
    return match[0] if not value or is_placeholder(value) else _marked(match, "value", label)


def _after_user(match: re.Match[str]) -> str:
    value = match["value"].rstrip(".,;)")
    secret = is_password_in_prose(value, last=False) and not is_slug(value) and not value.isdigit()
    return _marked(match, "value", "password", len(value)) if secret else match[0]


def _authorization(match: re.Match[str]) -> str:
    value = match["value"]
    secret = is_credential(value) or (
        match["header"] and match["scheme"] and not is_placeholder(value) and not re.fullmatch(r"[A-Z]?[a-z_-]+", value)
    )
    return _marked(match, "value", "token") if secret else match[0]


def _cookies(match: re.Match[str]) -> str:
    values = (cookie.partition("=") for cookie in match["value"].split(";"))
    secret = any(is_credential(value) for name, _, value in values if name.strip().lower() not in ("domain", "path"))
    return _marked(match, "value", "cookie") if secret else match[0]


def _named(match: re.Match[str], *, in_prose: bool = False) -> str:
    """Redacts the value after a name such as `password`. How it is set off decides how secret it must look."""
    found = match.groupdict()
    group = next(name for name in ("quoted", "curly", "bare") if found[name])
    bare = group == "bare"
    value = match[group].rstrip(".,;:)]}>") if bare else match[group]
    before = match.string[max(0, match.start("name") - 60) : match.start("name")]
    name, suffix, sign = match["name"], found.get("suffix") or "", found.get("sign") or ""
    last = value != match[group] or bool(_CLAUSE_END.match(match.string, match.end()))
    kind = kind_of(before, name, suffix)
    if kind is None or (found.get("to") and not _CHANGING.search(before)):
        return match[0]
    if found.get("call") not in (None, "(") and not re.search(r"""\( ?\\{0,3}["'][\w.-]*\Z""", before):
        return match[0]  # two items of a list
    if found.get("verb") == "" and bare and not name.isupper() and is_slug(value):
        return match[0]  # with only a space between them, a slug is the name of something
    variable = name.isupper() and sign == "="
    if kind == "key":
        # An environment variable or a URL's parameter is seldom an id, so there a hash counts too.
        plain = not suffix and ((name.isupper() and before.endswith("_")) or before.endswith(("?", "&")))
        secret = is_credential(value) and is_generated(value, strictly=not plain)
    elif kind == "credential" and not (name == "SECRET" and variable and not suffix):
        secret = is_credential(value, literal=not (bare or in_prose or suffix))
    elif (in_prose and (bare or match["quote"] == "`")) or found.get("cell") or found.get("call") == "(":
        secret = is_password_in_prose(value, last=last and bool(found.get("verb")))
    elif found.get("below") or (suffix and not (name.isupper() and before.endswith("_") and not found.get("call"))):
        secret = is_password_in_prose(value, last=False) and not is_slug(value)
    else:
        shell = sign == "=" and (name.isupper() or value == match[group])
        setting = last and bool(re.search(r"""(?:\A|\n|\\n)[ \t-]*(?:name: ["']?)?[\w.-]*\Z""", before))
        literal = not bare or (variable and value.isalnum())
        secret = is_password(value, literal=literal) and (
            not bare or shell or is_password_in_prose(value, last=setting)
        )
    return _marked(match, group, "password" if kind == "password" else "secret", len(value)) if secret else match[0]


def _named_within(match: re.Match[str]) -> str:
    """Like `_named`, but also looks inside a harmless value for an assignment, as in `key: "password=…"`."""
    replaced = _named(match)
    if replaced != match[0]:
        return replaced
    head = match.string[match.start() : match.end("sign")]
    return head + match.re.sub(_named, match[0][len(head) :])


_named_in_prose = partial(_named, in_prose=True)
_password = partial(_unless_placeholder, "password")

_RULES = (
    _Rule(
        ("private key",),
        rf"-----BEGIN {_PEM_LABEL}(?P<body>(?=[\r\n\\])(?:(?!-----)[\s\S]){{8,}}+-----END {_PEM_LABEL}"
        rf"|(?:{_GAP}{_KEY_HEADER}){{0,4}}+(?:{_GAP}{_KEY_LINE})++(?:{_GAP}[\w+/=]{{0,15}}{_GAP[:-1]}"
        rf"-----END {_PEM_LABEL}|{_KEY_END})?)",
        _private_key,
    ),
    _Rule(
        ("private key-----", "private key block-----"),
        rf"{_KEY_LINE}(?:{_GAP}{_KEY_LINE})*+(?P<body>(?:{_KEY_END}){{0,2}}{_GAP[:-1]}-----END {_PEM_LABEL})?",
        _private_key,
    ),
    _Rule(
        ("eyj",),
        rf"{_START}eyJ[\w-]{{8,}}+(?P<rest>\.[\w-]{{8,}}+(?:\.[\w-]++){{0,3}})?",
        lambda match: "[redacted-jwt]" if match["rest"] else match[0],
    ),
    _Rule(
        ("_", "-", "akia", "asia", "ltai", "akid", "aiza", "ya29", "/", ":aa", "hvs.", "dapi", "atatt", "sg."),
        rf"(?=[\w.:/-]{{16}}){_START}(?:{'|'.join(_PROVIDER_KEYS)})[A-Za-z0-9]*",
        _provider_key,
    ),
    _Rule(
        ("://",),
        r"""://[^\s:/"'\[]{0,128}+:(?P<value>[^\s/"`]{1,256}|(?!\d{1,5}[/?#])[^\s"`@:]{1,256})@(?=[\w\[$<{/])""",
        _password,
    ),
    _Rule(
        ("://",),
        r"(?<=://)(?=[\w-]{0,200}\d)(?P<value>[\w-]{20,200}+)@",
        partial(_unless_placeholder, "token"),
    ),
    _Rule(("@tcp(",), r":(?P<value>[^\s:\"]{1,128})@tcp\(", _password),
    _Rule(
        ("authorization", "bearer "),
        r"""(?i)(?:(?P<header>authorization)[\\"'\]]{0,4} ?[:=,] {0,4}[\\"']{0,4}|\b(?=bearer ))"""
        r"(?P<scheme>(?:bearer|basic|token|bot|apikey|negotiate) {1,4})?+(?P<value>[\w~+/=-]++(?:[.:|][\w~+/=-]++)*+)",
        _authorization,
    ),
    _Rule(
        ("cookie",),
        r"""(?i)\bcookies?(?:[\\"']{0,4} ?[:=])? ?[\\"']{0,4}"""
        r"(?P<value>[\w.$-]{1,64}=[\w%.+/=:|~$-]*+(?:; ?[\w%.+/=:|~$-]++)*+)",
        _cookies,
    ),
    _Rule(
        ("sig=", "signature=", "code=", "appid="),
        r"(?i)[?&](?:sig|(?:x-amz-|x-goog-)?signature|(?:code|appid)(?==[a-z]{0,40}\d))=(?P<value>[\w%+/=-]{20,}+)",
        partial(_unless_placeholder, "token"),
    ),
    _Rule(
        (
            "curl",
            "mysql",
            "mariadb",
            "mongo",
            "sshpass",
            "redis-cli",
            " login ",
            "sqlcmd",
            "ldap",
            "pass:",
            "securestr",
        ),
        rf"""\b(?:curl\b(?:(?!curl )[^\n|;]){{0,300}}?{_FLAG}(?:u{_NEXT}?|-user(?:=|{_NEXT}))["']?[^\s:]{{1,100}}+:"""
        rf"|(?:mysql|mariadb)\w{{0,6}}\b(?!:)[^\n|;]{{1,200}}?{_FLAG}p|redis-cli\b[^\n|;]{{1,200}}?{_FLAG}a{_NEXT}"
        rf"|sqlcmd\b[^\n|;]{{1,200}}?{_FLAG}P{_NEXT}|ldap[a-z]{{3,6}}\b[^\n|;]{{1,200}}?{_FLAG}w{_NEXT}"
        r"""|(?<=-)pass(?:in|out|word)? pass:|ConvertTo-SecureString (?:-String )?(?=["'])"""
        rf"|sshpass -p ?|(?:(?:docker|podman|az) login|mongo(?:sh|dump|restore)?)\b[^\n|;]{{1,200}}?{_FLAG}p{_NEXT})"
        r"""["']?(?P<value>(?<=["'])[^\n"']{1,200}+(?=["'])|[^\s"'`\\]++)""",
        _password,
    ),
    _Rule(
        ("-stdin", "--with-token", "sudo -s", "chpasswd"),
        r"""\becho (?:-n )?["']?(?:[\w-]{1,32}:)?(?P<value>[^\s"'|]{1,2000}+)["']? ?\|[^\n|;]{0,200}"""
        r"(?:--(?:password-stdin|with-token)|sudo -S|chpasswd)",
        _password,
    ),
    # A password with no name of its own, after a user's: in a call that logs in, in prose, and in an address.
    _Rule(
        ("auth", "login", "signin", "credential", "getconnection"),
        r"""(?i)(?:auth(?:enticate)?|login|signin|credentials?|getconnection)(?: ?= ?)?\((?:[^\n(),]{1,200}+, ?){1,2}"""
        r"""["'](?P<value>[^\s"']{1,200}+)["']\)""",
        _after_user,
    ),
    _Rule(
        ("login", "cred", "user"),
        r"""(?i)\b(?:(?:login|creds|credentials)(?::| is| are) [\w.@-]{1,64}+ / """
        r"""|user(?:name)?["']?[:= ]{1,3}[^\s,]{1,100}+[,\s]{1,40}+["']?pass["']?[:= ]{1,3}["']?)"""
        r"""(?P<value>[^\s"'`]{1,200}+)""",
        _after_user,
    ),
    _Rule(("sqlplus ", "oracle:thin:"), r"(?:sqlplus |oracle:thin:)\w{1,64}+/(?P<value>\S{1,200})@", _password),
    _Rule(
        ("identified by", " password '"),
        r"(?i)\b(?:identified by|(?:with|login|encrypted) password) '(?P<value>[^'\n]{1,200}+)'",
        _password,
    ),
    _Rule(("</password>",), r"(?i)<password>(?P<value>[^<\s]{1,200}+)</password>", _password),
    # A line of `.pgpass`.
    _Rule(
        (":5432:", ":*:"), r"(?m)^[\w.*-]{1,100}:(?:\d{4,5}|\*):[\w*-]{1,64}:[\w*-]{1,64}:(?P<value>\S++)$", _password
    ),
    _Rule(HINTS, rf"(?i){_NOT_A_PAIRS_KEY}{_NAME}(?P<suffix>{SUFFIX}){_SIGN}{_VALUE}", _named_within),
    _Rule(("--",), rf"(?i)--(?=[a-z])[a-z-]{{0,30}}?{_NAME}(?P<verb>{_NEXT})(?![\"']?-){_VALUE}", _named_in_prose),
    _Rule(
        HINTS,
        rf"(?i){_NAME}(?: (?:for|of|on|to|in)(?: [\w.@'-]{{1,40}}+){{1,5}}?)?"
        rf"(?: (?P<verb>is|was)(?: (?:now|still|just|set to|changed to|reset to))?:?|:(?!-)|(?P<to> to)) {_VALUE}",
        _named_in_prose,
    ),
    _Rule(
        ("是", "为", "成"),
        rf"(?i){_NAME} ?(?:现在|已经?|就|还)?(?P<verb>是|为|(?:修?改|换|设置?|重置)[为成]了?)[:： ]{{0,2}}{_VALUE}",
        _named_in_prose,
    ),
    _Rule(
        HINTS,
        rf"(?i){_NAME}(?P<suffix>(?-i:_[A-Z0-9]{{1,20}}+){{0,3}})(?P<verb>)"
        rf"(?:[ \t]{{1,20}}+|['\"] (?=['\"])|(?<=[码令钥牌]))"
        rf"(?=[`'\"]?[!-~]{{0,40}}\d){_VALUE}",
        _named_in_prose,
    ),
)

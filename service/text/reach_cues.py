"""Finds the words, in English and Chinese, that limit what someone says to a folder, a branch or themselves."""

from __future__ import annotations

import re

_UNIT = r"(?:package|sub-?package|folder|directory|dir|sub-?directory|module|crate|workspace|app|service|sub-?project)"
_UNIT_ZH = r"(?:子?包|子?目录|文件夹|模块|子项目|服务|应用)"
_PATH = r"[\w.@*-]*(?:/[\w.@*\[\]-]+)+/?|[\w.@-]+/"
_FLAGS = re.IGNORECASE | re.ASCII

_THIS_FOLDER = re.compile(
    rf"\b(?:in|inside|within|under|for|throughout) (?:this|the current) {_UNIT}\b"
    rf"|(?:^|[.,;:!] )this {_UNIT}(?:'s)? |(?:这个?|本|当前|该|此){_UNIT_ZH}",
    _FLAGS,
)
# Only a phrase that opens a sentence or follows "only" limits it. "Put tests in tests/unit" holds everywhere.
_LIMITING_PATH = re.compile(
    rf"(?:(?:^|[.;:!] |\bonly |\bwhen (?:you(?:'re| are)? )?(?:work|working) )"
    rf"(?:in|inside|within|under|for) (?:the |files (?:in|under) )?|(?:^|[。；，！])(?:只?在|对于) ?)"
    rf"[`'\"]?({_PATH})",
    _FLAGS,
)
_EXPERIMENT = r"(?:spike|experiment|prototype|poc|proof of concept)"
_THIS_BRANCH = re.compile(
    rf"\b(?:on|in|for|during|within) (?:this|the current) (?:\w+ )?"
    rf"(?:branch|pr|mr|pull request|worktree|{_EXPERIMENT})\b"
    rf"|\b(?:on|in|for|during) the {_EXPERIMENT}\b"
    rf"|\bthis (?:branch )?is (?:just |only )?an? (?:\w+ )?(?:{_EXPERIMENT}|throwaway)\b"
    rf"|(?:这[个条次]?|本次?|当前|该|此) ?(?:分支|实验|试验|原型|spike|pr\b)",
    _FLAGS,
)
_FOR_NOW = re.compile(r"\b(?:for now|for the moment|temporar(?:y|ily))\b|暂时|临时|目前先", _FLAGS)
_WHOLE_PROJECT = re.compile(
    r"\b(?:everywhere|(?:project|repo)-wide|(?:every|all|any) (?:branch(?:es)?|packages?)"
    r"|(?:in|for|across|throughout) (?:this|the|our) (?:whole |entire )?(?:project|repo|repository|codebase))\b"
    r"|(?:整个|这个|本)(?:项目|仓库)|所有(?:分支|包)|全局",
    _FLAGS,
)
_STANDING = re.compile(
    r"\b(?:always|never|from now on|going forward|in (?:the )?future|whenever|every time|as a rule|by default)\b"
    r"|以后|今后|总是|始终|永远|一律|每次|从现在|绝不|禁止|严禁",
    _FLAGS,
)
_PATH_OR_FILE = re.compile(rf"{_PATH}|[\w-]+\.[a-z]\w{{0,7}}\b", _FLAGS)
_NAMED_UNIT = re.compile(rf"([\w.-]+)`? ?(?:{_UNIT}\b|{_UNIT_ZH})|\b{_UNIT} `?([\w.-]*\w)", _FLAGS)
_SCENE = re.compile(
    rf"\W*(?:this (?:{_UNIT}|branch|is)\b|(?:in|on|for) this (?:\w+ ?){{1,2}}[:：]"
    rf"|这是|(?:这个|本)(?:{_UNIT_ZH}|分支)(?:只?是|用))",
    _FLAGS,
)
_MANNER = re.compile(
    r"\W*(?:(?:please|always|only|never|do not|don't|from now on,?) )*(?:(?:call|address) me\b|(?:talk|speak) to me\b"
    r"|(?:reply|respond|answer)(?: to)?(?: me)? (?:only )?(?:briefly|concisely|tersely|in (?:all )?"
    r"(?:(?:lower|upper) ?case|(?-i:[A-Z][a-z]+\b))))"
    r"|\W*(?:请|以后|今后|总是|始终|一律|都|，)*(?:叫我|(?:用|使用)\S{1,4}?(?:跟我|和我)?(?:回复|回答|交流))",
    _FLAGS,
)
_PLAIN_FOLDER = re.compile(r"folder|dir|目录|文件夹", _FLAGS)
_INSIDE_A_PACKAGE = re.compile(r"/(?:src|tests?|__tests__)(?:/.*)?$")
_USUAL_TOP = re.compile(
    r"apps?|(?:back|front)end|client|cmd|components|crates|docs|examples|infra|internal|libs?|modules|packages|pkg"
    r"|plugins|scripts|server|services|src|tests?|tools|web"
)
_MOST_PATHS = 10
_WORD = re.compile(r"\S{1,300}")


def paths_meant(sentence: str, folder: str) -> tuple[str, ...]:
    """Returns the paths to which a sentence limits itself, when it is said in `folder` below the project's root."""
    if _WHOLE_PROJECT.search(sentence):
        return ()
    found = (path.removeprefix("./").rstrip("./") for path in _LIMITING_PATH.findall(sentence))
    # "For CI/CD, ..." and "For read/write locks, ..." name no folder, so a plain pair must begin as paths often do.
    named = [path for path in found if _is_path(path, sentence, folder)]
    if named or not (unit := _THIS_FOLDER.search(sentence)) or not folder:
        return tuple(dict.fromkeys(named))[:_MOST_PATHS]
    return (folder if _PLAIN_FOLDER.search(unit[0]) else _INSIDE_A_PACKAGE.sub("", folder),)


def sets_the_scene(sentence: str) -> bool:
    """Tells whether a sentence says what the branch or the package is, and so limits those that follow it."""
    return bool(_SCENE.match(sentence))


def means_this_branch(sentence: str) -> bool:
    """Tells whether a sentence says that it is about the present branch or experiment."""
    return bool(_THIS_BRANCH.search(sentence)) and not _WHOLE_PROJECT.search(sentence)


def means_whole_project(sentence: str) -> bool:
    """Tells whether a sentence says that it holds throughout the project."""
    return bool(_WHOLE_PROJECT.search(sentence))


def is_standing(sentence: str) -> bool:
    """Tells whether a sentence is worded as a rule for good."""
    return bool(_STANDING.search(sentence)) and not _FOR_NOW.search(sentence)


def is_about_manner(sentence: str) -> bool:
    """Tells whether a sentence says how the agent is to talk to the speaker, as "always reply in lowercase" does."""
    return bool(_MANNER.match(sentence[:200]))


def paths_named(text: str) -> list[str]:
    """Returns the words of a text that may be paths. "The billing package" gives `*/billing`."""
    words = _WORD.findall(text)
    paths = (path.rstrip("./") for word in words if "://" not in word for path in _PATH_OR_FILE.findall(word))
    units = (f"*/{before or after}" for before, after in _NAMED_UNIT.findall(" ".join(words)))
    return list(dict.fromkeys(filter(None, (*paths, *units))))


def _is_path(path: str, sentence: str, folder: str) -> bool:
    if not path or path.startswith("/") or len(path) > 200 or ".." in path.split("/"):
        return False
    top = path.partition("/")[0]
    marked = f"`{path}" in sentence or f"{path}/" in sentence or f"./{path}" in sentence or "*" in path
    return marked or bool(_USUAL_TOP.fullmatch(top)) or top == folder.partition("/")[0]

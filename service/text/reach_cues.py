"""Finds the words, in English and Chinese, that limit what someone says to a folder, a branch or themselves."""

from __future__ import annotations

import re
from pathlib import Path

_UNIT = r"(?:(?:sub-?)?(?:package|folder|directory|dir)|module|crate|workspace|app|service|sub-?project)"
_UNIT_ZH = r"(?:子?包|子?目录|文件夹|模块|子项目|服务|应用)"
_PATH = r"[\w.@*-]*(?:/[\w.@*\[\]-]+)+/?|[\w.@-]+/"
_FLAGS = re.IGNORECASE | re.ASCII

_THIS_FOLDER = re.compile(
    rf"\b(?:in|inside|within|under|for|throughout) (?:this|the current)(?: one| particular)?"
    rf" (?:{_UNIT}|lib|library|component)\b|\bin here\b"
    rf"|(?:^|[.,;:!] )this {_UNIT}(?:'s)? |(?:这个?|本|当前|该|此){_UNIT_ZH}",
    _FLAGS,
)
_PLACE = rf"[`'\"]?(?P<place>{_PATH}|[\w.-]*\w)[`'\"]?"
_IN = r"(?:in|inside|within|under|for) (?:the |files (?:in|under) )?"
# The places in a sentence where a path limits it. "Put tests in tests/unit" and "use the logger in lib/log" hold
# everywhere.
_LIMITING = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        rf"(?:^|[.;:!] |\b(?:only|on,?|forward,?|also,?|working|work) ){_IN}{_PLACE}",
        rf"\b(?:use|prefer) (?!(?:the|our|an?|what\w*|any\w*) )(?:\S+ ){{1,4}}?{_IN}{_PLACE}",
        rf"^(?:the )?{_PLACE}(?: {_UNIT})? (?:(?:always|never|only|must|should) )*uses?\b",
        rf"(?:^|[。；，！]|以后|今后)(?:只?在|对于)? ?{_PLACE} ?(?:[里下中内]|{_UNIT_ZH})",
        rf"(?:^|[。；，！])(?:只?在|对于) ?{_PLACE}",
    )
]
_EXPERIMENT = r"(?:spike|experiment|prototype|poc|proof of concept)"
_THIS_BRANCH = re.compile(
    rf"\b(?:on|in|for|during|within) (?:this|the current) (?:\w+ )?"
    rf"(?:branch|pr|mr|pull request|worktree|{_EXPERIMENT})\b"
    rf"|\b(?:on|in|for|during) (?:the {_EXPERIMENT}|this feature)\b|\bthis branch (?:is|uses|has)\b"
    r"|\bwhile (?:we(?:'re| are) )?(?:experimenting|prototyping|spiking)\b|\buntil (?:\w+ ){1,3}merged?\b"
    r"|合并之?前(?![，,]? ?(?:都|一律|必须|要|先|务必|一定))|这只?是一?个(?:实验|试验|原型)"
    rf"|\bthis (?:branch )?is (?:just |only )?an? (?:\w+ )?(?:{_EXPERIMENT}|throwaway)\b"
    rf"|(?:这[个条次]?|本次?|当前|该|此) ?(?:分支|实验|试验|原型|spike|pr\b)",
    _FLAGS,
)
_EXPERIMENTAL = re.compile(r"(?<![a-z])(?:spikes?|exp|experiment\w*|proto(?:type)?|poc|try|throwaway)(?![a-z])", _FLAGS)
_BRANCH_WORD = re.compile(
    r"feat(?:ures?)?|(?:bug|hot)?fix|bug|chore|docs?|tests?|refactor|release|dev|wip|add|use|new|update|remove|the|and"
    r"|for|with|from|issue|claude|codex|worktree"
)
_WORKFLOW = re.compile(
    r"\b(?:commit|push|prs?\b|pull request|review|rebase|secret|main\b|master\b|production|ask\b)"
    r"|提交|推送|评审|密钥|生产",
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
    r"|(?:not|n['’]?t|,) ever\b|以后|今后|总是|始终|永远|一律|每次|从现在|绝不|禁止|严禁",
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
    r"|.{0,40}\byour (?:repl(?:y|ies)|answers?|responses?|explanations?)\b|\W*i (?:personally )?prefer\b"
    r"|\W*(?:请|以后|今后|总是|始终|一律|都|，)*(?:叫我|你的(?:回答|回复)|我个人|(?:用|使用)\S{1,4}?(?:跟我|和我)?(?:回复|回答|交流))",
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


def paths_meant(sentence: str, folder: str, root: str = "") -> tuple[str, ...]:
    """Returns the paths to which a sentence limits itself, when it is said in `folder` below the project's `root`.

    A bare name, as in "the billing service", counts if one folder near the root has it, and so needs the `root`.
    """
    if _WHOLE_PROJECT.search(sentence):
        return ()
    places = (found for pattern in _LIMITING for found in pattern.finditer(sentence))
    named = [path for found in places if (path := _path_of(found, folder, root))]
    if named or not (unit := _THIS_FOLDER.search(sentence)) or not folder:
        return tuple(dict.fromkeys(named))[:_MOST_PATHS]
    return (folder if _PLAIN_FOLDER.search(unit[0]) else _INSIDE_A_PACKAGE.sub("", folder),)


def sets_the_scene(sentence: str) -> bool:
    """Tells whether a sentence says what the branch or the package is, and so limits those that follow it."""
    return bool(_SCENE.match(sentence))


def means_this_branch(sentence: str, branch: str | None = None) -> bool:
    """Tells whether a sentence says that it is about the present branch or experiment, or names that `branch`."""
    named = branch and re.search(
        rf"(?:\b(?:on|in|for) (?:the )?(?:branch )?|在 ?)`?{re.escape(branch)}(?![\w/-])", sentence, _FLAGS
    )
    return bool(named or _THIS_BRANCH.search(sentence)) and not _WHOLE_PROJECT.search(sentence)


def is_about_branch(rule: str, branch: str) -> bool:
    """Tells whether a standing rule concerns a branch's work: its subject, or on an experiment anything in the code."""
    words = set(re.findall(r"[a-z][a-z0-9]{2,}", branch.lower()))
    if _EXPERIMENTAL.search(branch):
        return not _WORKFLOW.search(rule)
    return any(re.search(rf"\b{word}", rule, _FLAGS) for word in words if not _BRANCH_WORD.fullmatch(word))


def means_whole_project(sentence: str) -> bool:
    """Tells whether a sentence says that it holds throughout the project."""
    return bool(_WHOLE_PROJECT.search(sentence))


def is_standing(sentence: str) -> bool:
    """Tells whether a sentence is worded as a rule for good."""
    return bool(_STANDING.search(sentence)) and not _FOR_NOW.search(sentence)


def is_about_manner(sentence: str) -> bool:
    """Tells whether a sentence states its speaker's taste, or how to talk to them: "always reply in lowercase"."""
    return bool(_MANNER.match(sentence[:200]))


def paths_named(text: str) -> list[str]:
    """Returns the words of a text that may be paths. "The billing package" gives `*/billing`."""
    words = _WORD.findall(text)
    paths = (path.rstrip("./") for word in words if "://" not in word for path in _PATH_OR_FILE.findall(word))
    units = (f"*/{before or after}" for before, after in _NAMED_UNIT.findall(" ".join(words)))
    return list(dict.fromkeys(filter(None, (*paths, *units))))


def _path_of(found: re.Match[str], folder: str, root: str) -> str:
    """Returns the path that a place stands for, or "". "For CI/CD, ..." and "For tests, ..." name none."""
    path, sentence = found["place"].removeprefix("./").rstrip("./"), found.string
    if not path or path.startswith("/") or len(path) > 200 or ".." in path.split("/"):
        return ""
    if "/" not in found["place"]:
        is_unit = re.match(rf"[`'\"]? ?(?:{_UNIT}\b|{_UNIT_ZH})", sentence[found.end("place") :], _FLAGS)
        near = (each for depth in ("", "*/") for each in Path(root).glob(f"{depth}{path}/")) if is_unit and root else ()
        names = [each.relative_to(root).as_posix() for each in near if each.parent.name != "node_modules"]
        return names[0] if len(names) == 1 else ""
    top = path.partition("/")[0]
    marked = f"`{path}" in sentence or f"{path}/" in sentence or f"./{path}" in sentence or "*" in path
    return path if marked or _USUAL_TOP.fullmatch(top) or top == folder.partition("/")[0] else ""

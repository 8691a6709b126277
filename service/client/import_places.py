"""Tells from a path alone whether a folder import should read it, and if not, why."""

from __future__ import annotations

import re
from pathlib import PurePath

from treering.service.base.import_sources import AGENT_FOLDERS, BOILERPLATE, CONFIDENCE_FILE, PROMPT_FOLDERS

TESTS = "tests"
MANIFESTS = ("package.json", "pyproject.toml", "Cargo.toml", "go.mod", "pom.xml", "CMakeLists.txt", "Gemfile")
# No folder of notes has its own text in these.
_FOREIGN = {
    "test data": r"(?:.+[-_.])?(?:fixtures?|test[-_]?(?:data|cases|files|projects?|repos?))|(?:fixtures?)[-_].+"
    r"|__\w+__",
    "vendored code": r"node_modules|bower_components|site-packages|_?vendor(?:ed)?|(?:third|3rd)[-_]?party",
    "generated files": r"dist|target|_build|_site|_?generated|versioned_docs",
    "copies made by an agent": r"subagents|worktrees",
}
# In a repository these hold what is not true of the project itself. Among notes they may be just a topic.
_SAMPLES = {
    "examples": r"(?:.+[-_])?(?:examples?|samples?)|(?:examples?|samples?)[-_].+|demos?|playgrounds?",
    "templates": r"(?:.+[-_])?templates?|templates?[-_].+|boilerplates?|scaffolds?|skeletons?|starters?",
    "change logs": r"change[-_]?logs?(?:\.d)?|release[-_]?notes|(?:un)?released(?:_history)?",
    "licences": r"licen[cs]es",
}
# The same, but in a documentation folder these too are topics, as in `docs/build`.
_BESIDE_CODE = {
    TESTS: r"tests?|e2e|.+[-_]tests|tests[-_].+",
    "test data": r"snapshots?|goldens?|testresources|mocks?|corpus|corpora",
    "vendored code": r"deps|externals?|extern|(?-i:Pods)|venv",
    "generated files": r"out|coverage",
}
_DOCS_FOLDER = re.compile(
    r"(?:.+[-_])?(?:docs?|documentation|adrs?|decisions?|rfcs?)|docs?[-_].+|(?:architecture[-_])?decision[-_].+"
    r"|architecture|designs?|proposals|specs|guides?|handbook|manual|runbooks?|references?|wiki|notes|memory(?:-bank)?|文档",
    re.IGNORECASE,
)
_RULES_FILE = re.compile(r"(?:claude|agents|gemini|qwen|(?-i:AGENT|MEMORY))(?:\.\w+)?\.md|.+\.mdc|\.\w+rules", re.I)
# By custom a name in capitals, such as ARCHITECTURE.md, describes the code beside it.
_DOCUMENT = re.compile(r"(?i:readme\b|adr[-_ ]?\d|(?:architecture|design|contributing)\.)|[A-Z][A-Z\d_-]+\.\w+$")
_NOISE_FILES = {
    "a change log": r"(?:CHANGES|HISTORY|NEWS|RELEASES|History|Changes)[.-]|.+[-_]CHANGELOG|(?i:release[-_]?notes)",
    "a licence or a list of people": r"(?:COPYING|NOTICES?|AUTHORS|CONTRIBUTORS|THANKS|BACKERS|SPONSORS|CLA)\."
    r"|(?i:third[-_]?party[-_]?(?:licen|notice)|code-of-conduct)|.+[-_]LICEN[CS]E",
    "a template": r"(?i:.+\.(?:template|tmpl|example|sample)|(?:.+_)?template)\.\w+$",
    "a prompt for one job": r"(?:SKILL|PROMPT)\.|.+\.prompt\.",
    "personal, so it is read only when named": r".+\.local\.md$",
}
_SOURCE_CODE = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|vue|svelte|go|rs|c|cc|cpp|h|hpp|java|kt|scala|cs|fs|rb|php|swift|m|dart|exs?|erl|hs|ml|clj"
    r"|lua|pl|r|jl|zig|sh|ps1|sql|tf|nix|sol)$",
    re.IGNORECASE,
)


def why_skip_folder(folder: PurePath, *, strict: bool) -> str:
    """Returns what a folder holds if that is not to be imported. Its path begins with the imported folder's name.

    `strict` is false for a folder of notes outside any repository.
    """
    if folder.name.startswith("."):
        return "" if folder.name in AGENT_FOLDERS else "hidden"
    if folder.parent.name in AGENT_FOLDERS and folder.name in (*PROMPT_FOLDERS, "PULL_REQUEST_TEMPLATE"):
        return "prompts and templates for one job"
    tables = [_FOREIGN, *([_SAMPLES] if strict else []), *([_BESIDE_CODE] if strict and not in_docs(folder) else [])]
    if strict and folder.name == "build" and not (in_docs(folder) or "src" in folder.parts):
        return "generated files"
    names = ((why, pattern) for table in tables for why, pattern in table.items())
    return next((why for why, pattern in names if re.fullmatch(pattern, folder.name, re.IGNORECASE)), "")


def why_skip_document(file: PurePath, *, strict: bool) -> str:
    """Returns what a Markdown file is if its name shows that it holds no knowledge of the project."""
    if strict and (why := next((why for why, name in _NOISE_FILES.items() if re.match(name, file.name)), "")):
        return why
    return "a licence, change log or form" if BOILERPLATE.match(file.name) else ""


def in_docs(path: PurePath) -> bool:
    """Tells whether a path lies in a folder of documentation, or in an agent's own folder."""
    return any(_DOCS_FOLDER.fullmatch(name) or name in AGENT_FOLDERS for name in path.parent.parts)


def is_rules_file(file: PurePath) -> bool:
    """Tells whether agents read a file of this name wherever it lies."""
    return bool(_RULES_FILE.fullmatch(file.name))


def describes_its_folder(file: PurePath) -> bool:
    """Tells whether a file is documentation wherever it lies, as a README is."""
    return is_rules_file(file) or bool(_DOCUMENT.match(file.name)) or file.name == CONFIDENCE_FILE


def is_other_markup(name: str) -> bool:
    """Tells whether a file name is that of a document in a format that is not read."""
    return name.lower().endswith((".rst", ".adoc", ".asciidoc", ".org"))


def is_source_code(name: str) -> bool:
    """Tells whether a file name is that of a program's source."""
    return bool(_SOURCE_CODE.search(name))

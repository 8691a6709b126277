"""Reads real commit messages, prompts and settings from git clones, and makes fake secrets to plant in them."""

from __future__ import annotations

import base64
import re
import string
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

_COMMITS = 3_000
_SESSIONS_BRANCH = "entire/checkpoints/v1"
_FILES_PER_CLONE = 60
_FILE_BYTES = 60_000
_SETTINGS = re.compile(r"\.(?:ya?ml|json|toml|ini|cfg|conf|properties|xml|tf|tfvars|sh|md)$|\.env|Dockerfile|Makefile")
# A placeholder whose own words say that a secret belongs there. What stands around it is not looked at.
_SECRET_WORD = r"(?:password|secret|token|api[_-]?key|access[_-]?key|private[_-]?key)"
_SLOT = re.compile(
    rf"(?i)\$\{{\{{ ?secrets\.\w*{_SECRET_WORD} ?\}}\}}|\$\{{(?:var\.)?\w*{_SECRET_WORD}\}}"
    rf"|<(?:your|my)[\w -]*{_SECRET_WORD}>|(?<![\w<.-])your[_-][\w-]*{_SECRET_WORD}(?:[_-]here)?(?![\w=-])"
)
_CONTEXT_LINES = 2
_ALPHANUMERIC = string.ascii_letters + string.digits
_WORDS = "maple harbor violet tiger summer rocket coffee winter falcon garden silver orange".split()  # noqa: SIM905


class Planted(NamedTuple):
    """A piece of a real file, with a fake secret in the place of a placeholder."""

    text: str
    secret: str


def commit_messages(clone: Path) -> list[str]:
    """Returns the distinct messages of a clone's newest commits."""
    return _distinct(_git(clone, "log", f"-{_COMMITS}", "--format=%B%x00").split("\0"))


def prompts(clone: Path) -> list[str]:
    """Returns the distinct prompts of the sessions that a clone has published, if any."""
    branches = _git(clone, "for-each-ref", "--format=%(refname)", f"refs/**/{_SESSIONS_BRANCH}").split()
    files = _files(clone, branches[0], re.compile(r"/prompt\.txt$")) if branches else ()
    return _distinct([prompt for text in files for prompt in text.split("\n\n---\n\n")])


def planted(clone: Path) -> list[Planted]:
    """Returns each distinct line of a clone's settings and documents that has a slot, with the lines around it."""
    random, found = Random(0), dict[str, Planted]()
    with_slots = (text for text in _files(clone, "HEAD", _SETTINGS) if _SLOT.search(text))
    for _, text in zip(range(_FILES_PER_CLONE), with_slots, strict=False):
        lines = text.split("\n")
        for at, line in enumerate(lines):
            if (slot := _SLOT.search(line)) and line.strip() not in found:
                secret = fake_password(random) if "password" in slot[0].lower() else fake_token(random)
                around = [*lines[max(at - _CONTEXT_LINES, 0) : at], line.replace(slot[0], secret, 1)]
                found[line.strip()] = Planted("\n".join(around + lines[at + 1 : at + 1 + _CONTEXT_LINES]), secret)
    return list(found.values())


def fake_password(random: Random) -> str:
    """Returns a password as a person or a password manager would make it."""
    return random.choice(
        [
            f"{random.choice(_WORDS).title()}{random.randint(10, 2030)}{random.choice(['!', '', '#1'])}",
            "-".join(random.sample(_WORDS, 3)) + str(random.randint(1, 99)),
            "".join(random.choices(_ALPHANUMERIC, k=16)),
            "".join(random.choices(_ALPHANUMERIC + "!@#%^*", k=20)),
        ]
    )


def fake_token(random: Random) -> str:
    """Returns a random token without a provider's prefix, so that only its surroundings give it away."""
    return random.choice(
        [
            random.randbytes(random.choice([16, 20, 32])).hex(),
            base64.b64encode(random.randbytes(random.choice([24, 30, 32]))).decode(),
            base64.urlsafe_b64encode(random.randbytes(24)).decode(),
            "".join(random.choices(_ALPHANUMERIC, k=random.choice([20, 32, 40]))),
            str(uuid.UUID(bytes=random.randbytes(16), version=4)),
        ]
    )


def _files(clone: Path, revision: str, name: re.Pattern[str]) -> Iterator[str]:
    entries = (entry.split(None, 3) for entry in _git(clone, "ls-tree", "-rz", revision).split("\0") if entry)
    wanted = dict.fromkeys(key for _, kind, key, path in entries if kind == "blob" and name.search(path))
    output = _git(clone, "cat-file", "--batch=%(objectname)\x01", given="\n".join(wanted))
    texts = re.split(r"(?m)^[0-9a-f]{40}(?:\x01| missing)\n", output)
    return (text for text in texts if len(text) <= _FILE_BYTES)


def _distinct(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, texts))))


def _git(clone: Path, *arguments: str, given: str = "") -> str:
    return subprocess.check_output(["git", "-C", clone, *arguments], input=given.encode()).decode(errors="replace")

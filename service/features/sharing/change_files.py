"""Makes and reads change files. Each sets some fields of one record, is named by its content, and is never edited.

A record is the project, an event, a memory or a supersession (`NEW-OLD`). An edge is a field of its source, such as
`depends_on:ID`.
"""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, TypeAdapter
from pydantic_core import to_jsonable_python

from treering.errors import InvalidInput
from treering.graph.reach import SESSION
from treering.service.base import sync_folder
from treering.service.features.sharing import records
from treering.service.schemas.common import Request
from treering.service.schemas.fields import Time

# Version 2 added `paths` and `deferral`. A file without them is still written as version 1, which older releases read.
VERSION = 2
PROJECT = "project"
# By a key's first letter. Anything else stays on its machine, and so will a field that is added later.
SHARED = {
    "p": ("goal",),
    "e": (
        "created_at",
        "title",
        "description",
        "acceptance",
        "priority",
        "ref",
        "tags",
        "split",
        "question",
        "deferral",
    ),
    "m": (
        *("created_at", "text", "heading", "kind", "certainty", "priority", "tags", "author", "source", "thread"),
        *("ref", "files", "file_hashes", "event", "role", "retracted", "paths"),
    ),
}
_MODELS: dict[str, type[Request]] = {kind[0]: model for kind, model in records.FIELDS.items()}
_EDGES = {
    "e": re.compile(r"depends_on:e[0-9]{12}"),
    "m": re.compile(r"about:e[0-9]{12}|(?:links_to|follows):m[0-9]{12}"),
}
_MACHINE_PATH = re.compile(r"(?:^|:)(?:/(?!/)|///|~[/\\]|\\\\|[A-Za-z]:[/\\](?!/))|^//|(?:^|[/\\])\.\.(?:[/\\]|$)")

Values = dict[str, Any]


class _ChangeFileBody(Request):
    treering: Literal[1, 2]
    record: str
    at: Time
    replaces: list[Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]] = Field(default_factory=list)
    set: Annotated[Values, Field(min_length=1)]


class _Supersession(Request):
    at: Time
    reason: records.StoredText = ""


_PARENT: TypeAdapter[str | None] = TypeAdapter(records.EventId | None)


@dataclass(frozen=True)
class ChangeFile:
    """One validated change to a record."""

    record: str
    at: datetime
    replaces: tuple[str, ...]  # the changes whose values its writer saw and overwrote
    values: Values  # cleaned, in their JSON form
    digest: str  # of the file as it was written

    @property
    def name(self) -> str:
        """Its path in the repository's sync folder."""
        return f"{self.record[-2:]}/{self.record}.{self.digest}.json"

    @property
    def text(self) -> str | None:
        """The file's text, or None if cleaning has altered the values, so that they no longer fit the name."""
        body = _body(self.record, self.at, self.replaces, self.values)
        if digest_of(body) != self.digest:
            return None
        # Git compares files in pieces of 64 bytes. Shifted, a new file is seldom taken for a forgotten one renamed.
        shift = " " * (int(self.digest[:2], 16) % 64)
        return f"{{{shift}{json.dumps(body, ensure_ascii=False)[1:]}\n"


def make(record: str, at: datetime, replaces: tuple[str, ...], values: Values) -> ChangeFile:
    """Validates the values of a local edit and returns them as a change."""
    values = _validated(record, values)
    return ChangeFile(record, at, replaces, values, digest_of(_body(record, at, replaces, values)))


def read(name: str, text: str, known: dict[str, ChangeFile]) -> ChangeFile:
    """Parses and validates a file from a repository. One that is `known` by name and digest is not validated again."""
    if not sync_folder.NAME.fullmatch(name):
        raise InvalidInput("It is not named like a change file.")
    body = records.parse(text)
    if body.get("treering") not in range(1, VERSION + 1):
        raise InvalidInput(f"It is not a change file of a version up to {VERSION}. A newer Treering may read it.")
    digest = digest_of(body)
    if name in known and known[name].digest == digest:
        return known[name]
    file = _ChangeFileBody.model_validate(body)
    if name != f"{file.record[-2:]}/{file.record}.{digest}.json":
        raise InvalidInput("Its content does not fit its name, so it was damaged or edited.")
    return ChangeFile(file.record, file.at, tuple(file.replaces), _validated(file.record, file.set), digest)


def is_machine_path(text: str) -> bool:
    """Tells whether a text has a path that is absolute or leaves the repository."""
    return bool(_MACHINE_PATH.search(text))


def is_private(text: str | None) -> bool:
    """Tells whether a value names a session or a path of this machine, and so must not be shared."""
    return text is not None and (text.startswith(SESSION) or is_machine_path(text))


def _validated(record: str, values: Values) -> Values:
    """Returns the values cleaned and in their JSON form. Raises for any that a change file may not have."""
    letter, plain = record[0], {}
    checked: Values = {}
    for name, value in values.items():
        if "-" in record:
            if name != "supersedes":
                raise InvalidInput(f"`{name[:80]}` is not a field of a supersession.")
            checked[name] = None if value is None else _Supersession.model_validate(value).model_dump(mode="json")
        elif name in SHARED[letter] or (name == "forgotten" and letter != "p" and value is True):
            plain[name] = value
        elif (letter, name) == ("e", "progress"):
            progress = _MODELS["e"].model_validate(value)
            checked[name] = progress.model_dump(mode="json", include=set(records.PROGRESS))
        elif (letter, name) == ("e", "parent"):
            checked[name] = _PARENT.validate_python(value)
        elif letter in _EDGES and _EDGES[letter].fullmatch(name) and isinstance(value, bool):
            checked[name] = value
        else:
            raise InvalidInput(f"`{name[:80]}` is not a shared field.")
    cleaned = _MODELS[letter].model_validate(plain).model_dump(mode="json", exclude_unset=True)
    for name in ("created_at", "title", "text"):
        if records.is_blank(cleaned.get(name, True)):
            raise InvalidInput(f"`{name}` is empty.")
    if cleaned.get("forgotten") and values.keys() != {"forgotten", "created_at"}:
        raise InvalidInput("A forgotten record has its date and nothing else.")
    paths = [*cleaned.get("files", ()), *cleaned.get("paths", ()), *(cleaned.get("file_hashes") or ())]
    if any(map(is_machine_path, paths)) or any(is_private(cleaned.get(name)) for name in ("thread", "source", "ref")):
        raise InvalidInput("It names a session, or a path outside the repository.")
    return cleaned | checked


def _body(record: str, at: datetime, replaces: tuple[str, ...], values: Values) -> Values:
    version = 2 if values.keys() & {"paths", "deferral"} else 1
    return {"treering": version, "record": record, "at": to_jsonable_python(at), "replaces": [*replaces], "set": values}


def digest_of(value: object) -> str:
    """Hashes a JSON value and not its text, so that line ends and a formatter make no difference."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=8).hexdigest()

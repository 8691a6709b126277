"""The test oracle of the stress scenarios: it writes to a service, and later checks what was acknowledged."""

from __future__ import annotations

import json
import re
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from treering.errors import NoReply, TreeringError
from treering.eval.stress.process import TIMEOUT_SECONDS, ServiceProcess
from treering.service.base.home import Home
from treering.service.client.transport import Json

_FORMS = (
    "The {} queue is drained before each release.",
    "Invoices of the {} region are kept for seven years.",
    "We chose {} because the old client leaked sockets.",
    "Never restart {} while a backup is running.",
    "{} 服务的超时时间改为三十秒。",
    "发布之前必须先检查 {} 的日志。",
)
_WORD = re.compile(r"zq[a-z]{10}")
# Of the writes since the last audit, this many of the latest are also recalled.
_RECALLED = 12


@dataclass
class Oracle:
    """A model of what a store must hold. Each text that it writes has a unique word.

    Several threads may write, each with its own `Random`. `audit` must run alone.
    """

    kept: dict[str, str] = field(default_factory=dict)  # a text or a title, and its id if that is known
    forgotten: set[str] = field(default_factory=set)
    claims: dict[str, str] = field(default_factory=dict)  # an event, and the agent that won it
    acknowledged: list[str] = field(default_factory=list)  # the kind of each request
    forgettable: list[str] = field(default_factory=list)
    # Requests that got no answer: either result is right, but for a part of one.
    _unanswered: list[list[str]] = field(default_factory=list)
    _perhaps_forgotten: list[str] = field(default_factory=list)
    _forgotten_unanswered: set[str] = field(default_factory=set)
    _recent: list[str] = field(default_factory=list)

    def remember(self, service: ServiceProcess, random: Random) -> Json:
        """Writes one memory and returns the reply."""
        with self._writing("write", random, 1) as written:
            (text,) = written
            reply = service.post("/memories", text=text)
            written[text] = reply["id"]
        self.forgettable.append(text)
        return reply

    def remember_many(self, service: ServiceProcess, random: Random) -> None:
        """Writes a batch of 5 to 30 memories."""
        with self._writing("batch", random, random.randint(5, 30)) as written:
            reply = service.post("/memories/batch", memories=[{"text": text} for text in written])
            written |= {memory["text"]: memory["id"] for memory in reply["memories"]}
        self.forgettable += written

    def import_tasks(self, service: ServiceProcess, random: Random) -> None:
        """Imports a beads file of 5 to 30 tasks."""
        with self._writing("import", random, random.randint(5, 30)) as written:
            tasks = [
                {"id": f"bd-{unique_word(title)}", "title": title, "status": "open", "priority": 2} for title in written
            ]
            service.post("/import", files=[{"name": "issues.jsonl", "text": "\n".join(map(json.dumps, tasks))}])

    def add_event(self, service: ServiceProcess, random: Random, *depends_on: str) -> str:
        """Creates an event and returns its id."""
        with self._writing("event", random, 1) as written:
            (title,) = written
            written[title] = service.post("/events", title=title, depends_on=depends_on, force=True)["id"]
        return written[title]

    def claim(self, service: ServiceProcess, event: str, agent: str) -> None:
        """Claims an event for an agent."""
        service.post(f"/events/{event}/claim", agent=agent)
        self.claims[event] = agent
        self.acknowledged.append("claim")

    def finish(self, service: ServiceProcess, random: Random, event: str) -> str:
        """Completes an event and returns its outcome's id."""
        with self._writing("done", random, 1) as written:
            (text,) = written
            written[text] = service.post(f"/events/{event}/done", outcome=text)["outcome_id"]
        return written[text]

    def forget(self, service: ServiceProcess, random: Random) -> None:
        """Forgets a random memory."""
        if not self.forgettable:
            self.remember(service, random)
        text = self.forgettable.pop(random.randrange(len(self.forgettable)))
        try:
            service.delete(f"/memories/{self.kept[text]}")
        except TreeringError as error:
            # With room for the journal and none for the other files, it says how far it came.
            if _is_open(error) or "is forgotten" in error.cause:
                self._perhaps_forgotten.append(text)
            raise
        del self.kept[text]
        self.forgotten.add(text)
        self.acknowledged.append("forget")

    def expect_loss_of(self, line: bytes) -> None:
        """Stops expecting what a journal line stored, because the scenario itself has destroyed it."""
        lost = set(_WORD.findall(line.decode()))
        self.kept = {text: known for text, known in self.kept.items() if unique_word(text) not in lost}

    def audit(self, service: ServiceProcess, *, indexed: bool = True) -> list[str]:
        """Returns every way in which the store differs from what was acknowledged."""
        events = {event["id"]: event for event in service.list_all("events")}
        stored = {memory["text"]: memory["id"] for memory in service.list_all("memories")}
        stored |= {event["title"]: event["id"] for event in events.values()}
        faults = self._resolve_unanswered(stored)
        faults += [
            f"Lost: {text}"
            for text, known in self.kept.items()
            if stored.get(text) is None or known not in ("", stored[text])
        ]
        faults += [f"Stored, though refused or forgotten: {text}" for text in stored.keys() - self.kept.keys()]
        faults += [
            f"The claim of {agent} on {event} is lost."
            for event, agent in self.claims.items()
            if event not in events or events[event]["agent"] != agent
        ]
        if indexed and (waiting := _unindexed(service)):
            faults.append(f"{waiting} passages never got their vectors.")
        recent, self._recent = self._recent or list(self.kept), []
        plain = set(self.forgettable)
        for text in [text for text in recent if text in stored][-_RECALLED:]:
            # A finished event is shown as its outcome.
            ids = {stored[text], events.get(stored[text], {}).get("outcome_id")}
            faults += _unrecalled(service, text, ids, by_meaning=indexed and text in plain)
        return faults

    def remnants(self, data: Path, *, unanswered: bool = False) -> list[str]:
        """Returns the files and tables that still hold a forgotten text.

        An `unanswered` forget finishes in the background.
        """
        words = set(map(unique_word, self._forgotten_unanswered if unanswered else self.forgotten))
        return [
            f"Forgotten, but still in {place}: {min(left)}"
            for place, content in _stored_bytes(data)
            if (left := words.intersection(_WORD.findall(content.decode("latin-1"))))
        ]

    def _resolve_unanswered(self, stored: dict[str, str]) -> list[str]:
        """Accepts what became of each unanswered request, and returns a fault for any that was stored in part."""
        faults = []
        while self._unanswered:
            texts = self._unanswered.pop()
            found = {text: stored[text] for text in texts if text in stored}
            self.kept |= found
            if 0 < len(found) < len(texts):
                faults.append(f"Only {len(found)} of one request's {len(texts)} records were stored.")
        while self._perhaps_forgotten:
            if (text := self._perhaps_forgotten.pop()) not in stored:
                del self.kept[text]
                self._forgotten_unanswered.add(text)
        return faults

    @contextmanager
    def _writing(self, kind: str, random: Random, count: int) -> Iterator[dict[str, str]]:
        written = dict.fromkeys((_text(random) for _ in range(count)), "")
        try:
            yield written
        except TreeringError as error:
            if _is_open(error):
                self._unanswered.append(list(written))
            raise
        self.kept.update(written)
        self._recent += written
        self.acknowledged.append(kind)


def unique_word(text: str) -> str:
    """Returns the word that only this text has."""
    if not (found := _WORD.search(text)):
        raise TreeringError(f"This run did not write {text!r}.")
    return found[0]


def _is_open(error: TreeringError) -> bool:
    """Tells whether the error leaves it open if the write is stored."""
    return isinstance(error, NoReply) or bool(error.extra.get("uncertain"))


def _stored_bytes(data: Path) -> Iterator[tuple[str, bytes]]:
    """Yields the name and the content of each file in a data folder, and of each table in its database."""
    for path in data.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            yield str(path.relative_to(data)), path.read_bytes()
    if (config := Home(data).config).exists() and (url := tomllib.loads(config.read_text()).get("database_url")):
        import psycopg

        with psycopg.connect(url, autocommit=True) as database:
            for (table,) in database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'treering'"):
                with database.cursor().copy(f"COPY (TABLE treering.{table}) TO STDOUT (FORMAT binary)") as rows:
                    yield f"the table {table}", b"".join(rows)


def _text(random: Random) -> str:
    return random.choice(_FORMS).format("zq" + "".join(random.choices("bcfghjkmnpqrtvwxz", k=10)))


def _unrecalled(service: ServiceProcess, text: str, ids: set[str | None], *, by_meaning: bool) -> list[str]:
    """Asks each index alone for a text. The texts are so alike that a combined ranking would be chance."""
    found = {
        "by its word": service.get("/recall", task=unique_word(text), without="vector,diversity", peek=True)["items"]
    }
    if by_meaning:
        # Among plain memories: an outcome whose title is alike and whose text is in the other script may score higher.
        others = "keyword,graph,structure,diversity"
        found["by its meaning"] = service.get("/search", q=text, kind="note", without=others, peek=True)["hits"]
    return [f"Not recalled {way}: {text}" for way, nodes in found.items() if ids.isdisjoint(n["id"] for n in nodes)]


def _unindexed(service: ServiceProcess) -> int:
    """Waits for as long as the embedding backlog shrinks, and returns what is left of it."""
    least, since = None, time.monotonic()
    while waiting := int(service.get("/status")["unindexed"]):
        if least is None or waiting < least:
            least, since = waiting, time.monotonic()
        if time.monotonic() - since > TIMEOUT_SECONDS / 10:
            break
        time.sleep(0.05)
    return waiting

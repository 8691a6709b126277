"""Histories in which a user may change their mind, through a service's capture. The scorer was not fitted on them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from treering.eval.changes import histories
from treering.eval.changes.histories import History
from treering.eval.datasets import turn_messages
from treering.eval.run import SuiteRun
from treering.eval.scratch_service import serving
from treering.service.client.session import Session
from treering.service.client.transport import Json

_DOORS = ("captured", "remembered", "imported", "outcome")


def measure(run: SuiteRun) -> None:
    """Records what becomes of each history's decision, which is stored by each of the four doors in turn."""
    with TemporaryDirectory(prefix="treering-changes-") as folder, serving(run.home(Path(folder))) as service:
        for number, history in run.each("histories", list(enumerate(histories.load("held_out")))):
            with closing(service.session(project := f"history-{number}")) as session:
                for what, value in play(session, project, history, _DOORS[number % len(_DOORS)]):
                    run.record(what, value)


def play(session: Session, project: str, history: History, door: str) -> Iterator[tuple[str, bool]]:
    """Stores a history's decision, sends the later session, and yields each measure's name with its value."""
    earlier = _decide(session, project, history, door)
    steps = [*([{"edit": history.edit}] if history.edit else []), history.reply]
    rows: list[Json] = [{"user": "What is going on here?", "steps": [history.before]}] if history.before else []
    for row in *rows, {"user": history.user, "steps": steps}:
        session.post(f"/sessions/{project}-later/messages", project=project, messages=turn_messages(row))
    old, *brought = (session.get(f"/memories/{memory}") for memory in earlier)
    superseded, marked = not old["current"], bool(old["conflicts"])
    if not history.changes:
        yield "others superseded", superseded
        yield "others marked", marked
        yield f"{history.kind}: superseded or marked", superseded or marked
        return
    yield "changes superseded or marked", superseded or marked
    yield "changes superseded", superseded
    yield f"{'English' if history.user.isascii() else 'Chinese'} changes superseded or marked", superseded or marked
    yield from (("constraints and rejections closed with it", not m["current"]) for m in brought if superseded)
    if superseded and history.value:
        new = session.get(f"/memories/{old['superseded_by']}")
        yield "new values that are stated", history.value in new["text"] or not any(map(str.isdigit, history.user))


def _decide(session: Session, project: str, history: History, door: str) -> list[str]:
    """Returns the ids of the decision and of what came with it. One that capture does not keep is remembered."""
    rejected = [f"Rejected {text}" if text.isascii() else f"否决了 {text}" for text in history.rejected]
    texts = [history.decision, *history.constraints, *rejected]
    if door == "outcome":
        event = session.post("/events", project=project, title=history.title)["id"]
        report = {"constraints": history.constraints, "rejected": history.rejected}
        session.post(f"/events/{event}/done", outcome=history.decision, **report)
    elif door == "imported":
        text = f"# {history.title}\n\n" + "".join(f"- {each}\n" for each in texts)
        session.post("/import", project=project, files=[{"name": "AGENTS.md", "text": text}])
    elif door == "captured":
        said = turn_messages({"user": " ".join(texts), "steps": ["Understood."]})
        session.post(f"/sessions/{project}-first/messages", project=project, messages=said)
    stored = [m for m in session.get("/memories", project=project)["memories"] if not m["thread"]]
    if found := [m["id"] for m in stored if history.decision.rstrip(".。") in m["text"]][:1]:
        return [*found, *(m["id"] for m in stored if m["id"] not in found)]
    return [session.post("/memories", project=project, text=text)["id"] for text in texts]

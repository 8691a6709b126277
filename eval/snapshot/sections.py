"""What is stored and asked. Each section starts on an empty store, and every question is a peek."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar

from treering.eval import datasets, locomo
from treering.eval.corpus import Corpus
from treering.eval.snapshot import samples
from treering.eval.snapshot.recorder import Recorder

T = TypeVar("T")
Json = dict[str, Any]

_REVISION = re.compile(r"(?<=<!-- treering) \d+")

# Questions take their options from these lists in turn. The lengths share no factor, so that all combinations occur.
_BUDGETS = [2000, 300, 800, 60, 4000, 150, 500]
_SCOPES = ["project", "project", "all"]
_WITHOUT = [*[None] * 16, "keyword", "vector", "structure", "graph", "supersede", "diversity", "gate"]
_FILTERS: list[Json] = [
    *[{}] * 3,
    *({"type": "event"}, {"type": "memory"}, {"kind": "decision"}, {"certainty": "confirmed"}, {"priority": "P1"}),
    *({"since": "2023-07-01"}, {"until": "2025-12-01"}, {"superseded": True}),
]


def tasks(recorder: Recorder, data: Path) -> None:
    """The beads task graphs."""
    graphs = datasets.beads(data).imports
    for project, text in graphs.items():
        _import(recorder, project, {"issues.jsonl": text})
    for project, text in graphs.items():
        _import(recorder, project, {"issues.jsonl": text})
        events = _stored(recorder, project)["events"]
        linked = _spread([event for event in events if event["depends_on"] or event["parent"]], 20)
        questions = [event["id"] for event in linked] + [event["title"] for event in _spread(events, 12)]
        questions += [event["description"][:150] or event["ref"] for event in _spread(events[1:], 14)]
        _ask(recorder, project, [*questions, *_off_topic(4)])
        _plan_views(recorder, project, linked[::2])
        recorder.command("graph", "--project", project)
        recorder.command("list", "--project", project)


def documents(recorder: Recorder, data: Path) -> None:
    """The decision records and the rules files."""
    projects = {}
    for folder in sorted(path for path in (data / "adr").iterdir() if path.is_dir()):
        projects[folder.name] = {f"adr/{file.name}": _text(file) for file in sorted(folder.glob("*.md"))}
    for file in sorted((data / "rules").glob("*.md*")):
        project, _, name = file.name.partition(".")
        projects.setdefault(project, {})[name] = _text(file)
    for project, files in projects.items():
        _import(recorder, project, files)
    for project, files in projects.items():
        memories = _stored(recorder, project)["memories"]
        old = [memory for memory in memories if not memory["current"]]
        chosen = _spread(memories, 10 if len(files) > 2 else 4) + _spread(old, 4)
        questions = [memory["heading"] or memory["text"][:60] for memory in chosen]
        questions += [memory["text"][-120:] for memory in chosen[::2]]
        _ask(recorder, project, [*questions, *_off_topic(1)])
        _memory_views(recorder, project, chosen[-4:])
        _notes(recorder, project)
    for project, files in projects.items():
        name = min(files)
        for text in _edits(files[name]):
            _import(recorder, project, {name: text})
        _stored(recorder, project)


def sessions(recorder: Recorder, data: Path) -> None:
    """Capture from transcripts and single turns, hand-offs, and the compression of histories and output."""
    for file in sorted(data.glob("transcripts/*.jsonl")):
        project = file.stem
        _import(recorder, project, {file.name: _text(file)})
        memories = _stored(recorder, project)["memories"]
        _ask(recorder, project, [memory["text"][:100] for memory in _spread(memories, 8)])
        for budget in 60, 250, None:
            recorder.get("/handoff", project=project, budget=budget)
        for path in _spread(sorted({path for memory in memories for path in memory["files"]}), 4):
            recorder.get("/recall", project=project, file=path, peek=True)
        records = _rows(file)
        history = [record["message"] for record in records if "message" in record]
        ends = _spread(range(len(history), 0, -1), 8)
        for end, budget in zip(ends, cycle([8000, 2000, 16000, 600, 20])):
            recorder.post("/context", project=project, budget=budget, peek=True, messages=history[:end])
        outputs = [message["content"][0].get("text", "") for message in history if message["role"] == "toolResult"]
        for output in _spread([output for output in outputs if len(output) > 4000], 10):
            recorder.command("compress", stdin=output)
        recorder.post("/injections", project=project, session="next", opening="start")
    for number, script in enumerate(datasets.bundled_rows("transcripts")):
        messages = [message for turn in script["turns"] for message in _messages(turn)]
        recorder.post(f"/sessions/script-{number}/messages", project="scripts", messages=messages)
        recorder.get("/handoff", project="scripts", session=f"script-{number}")
    typed = [message for row in _rows(data / "turns" / "dev.jsonl") for message in _messages({"user": row["text"]})]
    recorder.post("/sessions/typed/messages", project="typed", messages=typed)
    for project in "scripts", "typed":
        _stored(recorder, project)
        recorder.get("/review", project=project)


def retrieval(recorder: Recorder, data: Path) -> None:
    """PEPs with their supersessions, one LoCoMo conversation, and Chinese passages."""
    peps, pep_questions = datasets.peps(data), datasets.bundled_rows("pep_questions")
    refs = {link[end] for link in peps.supersessions for end in ("old", "new")}
    refs |= {f"pep-{row['pep']}" for row in pep_questions} | {memory["ref"] for memory in peps.memories[::8]}
    peps.memories = [memory for memory in peps.memories if memory["ref"] in refs]
    talk, turns = locomo.conversations(data)[0], datasets.conversations(data)
    turns.memories = [memory for memory in turns.memories if memory["project"] == talk.name]
    passages = datasets.cmrc(data)
    passages.memories = passages.memories[:60]
    for corpus in peps, turns, passages:
        _load(recorder, corpus)

    old = _spread([memory for memory in _stored(recorder, datasets.PEPS)["memories"] if not memory["current"]], 15)
    questions = [row[language] for row in _spread(pep_questions, 15) for language in ("english", "chinese")]
    _ask(recorder, datasets.PEPS, [*questions, *(datasets.title(memory["text"]) for memory in old), *_off_topic(8)])
    _memory_views(recorder, datasets.PEPS, old)

    _stored(recorder, talk.name)
    _ask(recorder, talk.name, [*(question.text for question in _spread(talk.questions, 50)), *_off_topic(5)])
    for question, turn in zip(talk.questions, _spread(talk.turns, 6), strict=False):
        recorder.get("/search", project=talk.name, q=question.text, author=turn.speaker, peek=True)
        recorder.get("/search", project=talk.name, q=question.text, thread=turn.session, peek=True)

    stored = {memory["ref"] for memory in _stored(recorder, datasets.CMRC)["memories"]}
    rows = datasets.cmrc_questions(data)
    rows = _spread([row for row in rows if row["gold"] in stored], 25) + rows[-5:]
    _ask(recorder, datasets.CMRC, [row["question"] for row in rows])


def lifecycle(recorder: Recorder, data: Path) -> None:
    """The bundled project, a plan that is worked on, memories about files, and the passing of time."""
    project = "parcelway"
    _load(recorder, datasets.bundled())
    recorder.post("/projects", name=project, goal="Ship parcels for small shops.")
    recorder.post("/memories", project="global", text="Never commit secrets.", priority="P0", tags=["safety"])
    for row, budget in zip(_spread(datasets.bundled_rows("questions"), 30), cycle(_BUDGETS)):
        recorder.get("/recall", project=row["project"], task=row["question"], budget=budget, peek=True, explain=True)
    questions = [row["question"] for row in datasets.bundled_rows("supersessions")]
    questions += [row["wording"] for row in _spread(datasets.bundled_rows("events"), 12) if "wording" in row]
    _ask(recorder, project, [*questions, *_off_topic(10)])
    recorder.get("/search", project=project, q="secrets", tag="safety", scope="global", peek=True)

    file = recorder.folder / "shop" / "src" / "prices.py"
    file.parent.mkdir(parents=True)
    file.write_text("CENTS = 100\n")
    about_file = {"project": project, "text": "Prices are rounded half up.", "files": ["src/prices.py"]}
    recorder.send("POST", "/memories", about_file | {"root": str(file.parents[1])})
    for content in "CENTS = 100\n", "CENTS = 1000\n":
        file.write_text(content)
        for path in "src/prices.py", "src", "prices.py":
            recorder.get("/recall", project=project, file=path, peek=True, explain=True)

    for dry_run in True, False, False:
        recorder.post("/plan", project=project, dry_run=dry_run, text=samples.OUTLINE)
    for title in samples.EVENT_TITLES:
        recorder.post("/events", project=project, title=title)
    form, login, charge, refund, reset = (
        recorder.get("/resolve", project=project, type="event", name=name)["id"]
        for name in ("Draw the form", "Build the login page", "Charge cards", "Refund cards", "Add a password reset")
    )
    recorder.write("PUT", f"/events/{login}/dependencies/{refund}")
    recorder.post(f"/events/{charge}/claim", agent="ann")
    recorder.post(f"/events/{form}/claim", agent="ann")
    rejected = [{"option": "Magic links", "reason": "mail is slow"}]
    done = recorder.post(f"/events/{form}/done", outcome="One form.", constraints=["No scripts."], rejected=rejected)
    recorder.post(f"/events/{charge}/split", into=["Tokenise cards", "Capture payments"])
    recorder.post(f"/events/{reset}/abandon", reason="Support resets passwords.")
    recorder.post(f"/memories/{done['outcome_id']}/supersede", text="Two forms.", reason="One was too long.")
    recorder.post(f"/events/{login}/claim", agent="bob")
    events = _stored(recorder, project)["events"][-20:]
    _ask(recorder, project, [event["id"] for event in events])
    recorder.advance(timedelta(days=2))
    _plan_views(recorder, project, events)
    _notes(recorder, project)
    for arguments in ("show", form), ("history", form), ("lint",), ("review",), ("garden",), ("graph", "--dot"):
        recorder.command(*arguments, "--project", project)
    recorder.post("/lint/fix", project=project)
    recorder.post(f"/events/{form}/reopen", reason="The form leaks names.")
    recorder.write("DELETE", f"/memories/{done['outcome_id']}")

    # A write in each period keeps the project in use, since memories age less in a project that is left alone.
    for period in range(6):
        recorder.advance(timedelta(days=25))
        recorder.post("/memories", project=project, text=f"Release {period} went out.", priority="P2")
        recorder.get("/garden", project=project)
        _ask(recorder, project, questions[period : period + 1])
    for day in "2025-02-01", "2025-06-01", "2026-09-01":
        recorder.get("/recall", project=project, task=questions[0], as_of=day, peek=True)
    _stored(recorder, project)


def wording(recorder: Recorder, data: Path) -> None:
    """Code fences and negations, through each part of the service that reads them, and the rarer Markdown formats."""
    _import(recorder, "journals", samples.JOURNALS)
    _stored(recorder, "journals")
    _ask(recorder, "journals", ["Are invoices in MySQL?", "提交的大小", "When is staging reset?"])
    for number, (name, fence) in enumerate(samples.FENCES.items()):
        project, text = (
            f"fence-{number}",
            f"Always run this {name} check:\n\n{fence}\n\nNever skip the [[Fridays]] test.",
        )
        page = f"# Guide\n\n## Checks\n\n{text}\n\n## Fridays\n\n- Keep them quiet.\n"
        for file in "CLAUDE.md", "facts.md", "guide.md", "adr/0001-checks.md":
            _import(recorder, project, {file: page.replace("this", f"this {file}")})
        recorder.post("/memories", project=project, text=text)
        recorder.post("/plan", project=project, text=f"- Check\n{fence}\n- Release\n")
        recorder.post(f"/sessions/{project}/messages", project=project, messages=_messages({"user": text}))
        _stored(recorder, project)
        _notes(recorder, project)
        recorder.get("/recall", project=project, task=f"Run the {name} check", peek=True, explain=True)
    pairs = [("Always use the cache for invoices.", f"{no} use the cache for invoices.") for no in samples.NEGATIONS]
    pairs += [("以后发票都使用缓存。", f"以后发票都{no}使用缓存。") for no in samples.CHINESE_NEGATIONS]
    for number, pair in enumerate(pairs + samples.CHANGED_FACTS):
        written, said = f"written-{number}", f"said-{number}"
        for text in pair:
            recorder.post("/memories", project=written, text=text)
            recorder.post(f"/sessions/{said}/messages", project=said, messages=_messages({"user": text}))
        recorder.get("/recall", project=written, task=pair[0], peek=True, explain=True)
        recorder.get("/memories", project=said)
        for text in pair:
            recorder.post("/events", project=written, title=text)
    recorder.get("/review")


SECTIONS: dict[str, Callable[[Recorder, Path], None]] = {
    section.__name__: section for section in (tasks, documents, sessions, retrieval, lifecycle, wording)
}


def _import(recorder: Recorder, project: str, files: dict[str, str]) -> None:
    recorder.post("/import", project=project, files=[{"name": name, "text": text} for name, text in files.items()])


def _edits(text: str) -> tuple[str, str]:
    """A file with a heading renamed, and then also with some bullets removed and a word changed.

    An import does not wait for the vectors of renamed memories, so with both edits at once its links would vary.
    """
    renamed = text.replace("\n## ", "\n## About: ", 1)
    lines = enumerate(renamed.split("\n"))
    kept = "\n".join(line for number, line in lines if number % 5 or not line.startswith("- "))
    return renamed, kept.replace(" must ", " should ")


def _load(recorder: Recorder, corpus: Corpus) -> None:
    stored = recorder.post("/memories/batch", memories=corpus.memories)["memories"]
    ids = {(memory["project"], memory["ref"]): memory["id"] for memory in stored}
    for link in corpus.supersessions:
        old, new = ids[link["project"], link["old"]], ids[link["project"], link["new"]]
        recorder.post(f"/memories/{old}/supersede", by=new, reason=link["reason"])
    for event in corpus.events:
        added = recorder.post("/events", **{key: event[key] for key in ("project", "ref", "title", "depends_on")})
        if "outcome" in event:
            recorder.post(f"/events/{added['id']}/done", outcome=event["outcome"])
        elif "reason" in event:
            recorder.post(f"/events/{added['id']}/abandon", reason=event["reason"])


def _stored(recorder: Recorder, project: str) -> dict[str, list[Json]]:
    """Records and returns the project's memories and events, and records what an export holds of them."""
    found: dict[str, list[Json]] = {}
    for kind in "memories", "events":
        page = recorder.get(f"/{kind}", project=project, limit=1000)
        found[kind] = list(page[kind])
        while page["next_cursor"]:
            page = recorder.get(f"/{kind}", project=project, limit=1000, cursor=page["next_cursor"])
            found[kind] += page[kind]
    lines = recorder.send("GET", f"/export?project={project}")["text"].strip().split("\n")[1:]
    # The history is left out, because background work writes to it at times of its own.
    exported = [row for row in map(json.loads, lines) if row["type"] != "history"]
    recorder.note(f"GET /export project={project}", exported)
    return found


def _ask(recorder: Recorder, project: str, questions: Iterable[str]) -> None:
    """Records a pack and a search for each question."""
    options = zip(questions, cycle(_BUDGETS), cycle(_SCOPES), cycle(_WITHOUT), cycle(_FILTERS), cycle([True, False]))
    for question, budget, scope, without, filters, explain in options:
        shared = {"project": project, "scope": scope, "without": without, "peek": True}
        recorder.get("/recall", task=question, budget=budget, explain=explain, **shared)
        recorder.get("/search", q=question, **filters, **shared)


def _plan_views(recorder: Recorder, project: str, events: list[Json]) -> None:
    for budget in 200, 2000:
        recorder.get("/next", project=project, budget=budget, peek=True)
    for path in "/lint", "/inbox", "/ui/data/plan":
        recorder.get(path, project=project)
    for status in "ready", "blocked":
        recorder.get("/events", project=project, status=status)
    for event in events:
        recorder.get(f"/events/{event['id']}")
        recorder.get(f"/history/{event['id']}")
        recorder.get("/ui/data/event", project=project, id=event["id"])
        recorder.get("/recall", project=project, task=event["id"], format="markdown", peek=True)


def _memory_views(recorder: Recorder, project: str, memories: list[Json]) -> None:
    for path in "/review", "/garden", "/ui/data/memories":
        recorder.get(path, project=project)
    for memory in memories:
        recorder.get(f"/history/{memory['id']}")
        recorder.get("/ui/data/memory", project=project, id=memory["id"])


def _notes(recorder: Recorder, project: str) -> None:
    """Records the project's folder of Markdown, without the pages' revisions, which depend on a timer."""
    folder = Path(recorder.post("/notes", project=project)["path"].replace("SCRATCH", str(recorder.folder)))
    pages = {str(page.relative_to(folder)): _REVISION.sub("", _text(page)) for page in sorted(folder.rglob("*.md"))}
    recorder.note(f"The notes of {project}", pages)


def _off_topic(count: int) -> list[str]:
    return [row["question"] for row in _spread(datasets.bundled_rows("off_topic"), count)]


def _spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[number * len(items) // count] for number in range(count)]


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig")


def _rows(file: Path) -> list[Json]:
    return [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]


def _messages(turn: Json) -> list[Json]:
    """Returns a turn's messages, with a reply if it has none, so that the turn is complete."""
    return datasets.turn_messages({"steps": ["Understood."]} | turn)

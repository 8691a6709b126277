"""Whatever a store can hold survives export, sync, backup and migration, and a copy that drops a record says so."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from support import RELEASED, notes
from support.api import Api
from support.fake_encoder import FakeEncoder

from treering.eval.suites import round_trip
from treering.eval.suites.round_trip import copy_by_export, copy_by_sync, records, shared_records, stored_records
from treering.graph.point_in_time import state_at
from treering.service.app import Application
from treering.service.base import limits
from treering.service.base.home import Home
from treering.service.features.admin import migration
from treering.service.schemas.imports import Import

RELEASED_EXPORT = RELEASED / "export-version-1.jsonl"
NUMBERS = count()
# Its marker is longer than it is, so a value at a limit is stored past that limit.
SECRET = "DB_PASSWORD=hunter2"


def at_limit(size):
    return f"{'x' * (size - len(SECRET) - 1)} {SECRET}"


def issue(key, *blockers, parent=None, **fields):
    edges = [{"depends_on_id": other} for other in blockers]
    edges += [{"depends_on_id": parent, "type": "parent-child"}] if parent else []
    return {"id": key, "title": f"Issue {key}", "dependencies": edges, **fields}


def jsonl(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def load(api, name, text):
    return api.post("/import", project=api.project, files=[{"name": name, "text": text}])


def load_export(app, text):
    return app.importer.import_files(Import(project="shop", files=[{"name": "export.jsonl", "text": text}], wait=False))


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """A service to write to, a store that imports its exports, and one that it syncs with. Tests use new projects."""
    folder = tmp_path_factory.mktemp("round-trip")
    with pytest.MonkeyPatch.context() as patch:
        # Nothing here depends on what a text means, and the real model would take minutes over texts at the limit.
        patch.setattr("treering.service.store.maintenance.load_encoder", lambda *_, **__: FakeEncoder())
        with (
            notes.stepped(folder / "source") as source,
            closing(Application(Home(folder / "imported"))) as imported,
            closing(Application(Home(folder / "synced"))) as synced,
        ):
            yield source, imported, synced


@pytest.fixture
def empty(tmp_path):
    with closing(Application(Home(tmp_path / "empty"))) as app:
        yield app


def new_project(stores):
    return Api(stores[0].app, stores[0].http, f"project-{next(NUMBERS)}")


def assert_export_and_sync_copy(stores, project):
    source, imported, synced = stores[0].app, *stores[1:]
    assert copy_by_export(source, imported, project) == []
    state = source.store.state
    own = {project} | {key for key, node in {**state.events, **state.memories}.items() if node.project == project}
    expected, found = (
        {key: values for key, values in records(app.store.state).items() if own.issuperset(key[1:])}
        for app in (source, imported)
    )
    assert found == expected
    before = shared_records(state, project)
    assert copy_by_sync(source, synced, project) == []
    assert shared_records(synced.store.state, project) == before == shared_records(state, project)


def several_blockers(api):
    load(api, "issues.jsonl", jsonl([*map(issue, "abcdef"), issue("g", "a", "b"), issue("h", *"abcdefg")]))


def values_that_redaction_lengthens(api):
    name, title, text = map(at_limit, (limits.NAME_CHARS, limits.TITLE_CHARS, limits.TEXT_CHARS))
    api.post("/projects", name=api.project, goal=text)
    api.post(f"/events/{api.add(title, tags=[name], ref=name)}/claim", agent=name)
    api.supersede(api.remember("Old", heading=title, author=name, thread=name, files=[title]), "New", text)


def texts_that_are_joined(api):
    long = "x" * (limits.TEXT_CHARS // 2 + 1)
    load(api, "issues.jsonl", jsonl([issue("a", description=long, notes=long)]))
    api.done(api.add("Choose"), "Chosen", rejected=[{"option": long, "reason": long}])


def lists_that_are_merged(api):
    criteria = "\n".join(f"- check {number}" for number in range(limits.LIST_ITEMS + 1))
    load(api, "issues.jsonl", jsonl([issue("a", acceptance_criteria=criteria)]))
    for side in "ab":
        names = [f"{side}{number}" for number in range(limits.LIST_ITEMS // 2 + 1)]
        api.remember("The same words", tags=names, files=names)


def paths_with_odd_spacing(api):
    api.remember("A folder", files=["docs /", "./ a.py"])
    messages = [{"type": "user", "sessionId": "one  two", "message": {"role": "user", "content": "Always use pnpm."}}]
    load(api, "session.jsonl", jsonl(messages))


def a_secret_that_importing_puts_together(api):
    load(api, "issues.jsonl", jsonl([issue("a", acceptance_criteria="1. password: letmein")]))
    load(api, "CLAUDE.md", f"# {'x' * 480} token: ${{A1b2C3d4E5f6G7h8}}\n\n- Always use pnpm.\n")


def a_deadlock_from_reopened_work(api):
    # The part waits for what waits for its whole. That is no deadlock while one of them is finished.
    issues = [issue("whole"), issue("next", "whole", status="closed"), issue("part", "next", parent="whole")]
    issues[2]["status"] = "closed"
    load(api, "issues.jsonl", jsonl(issues))
    for ref in "next", "part":
        api.post(f"/events/{ref}/reopen", project=api.project)
    assert len(api.get("/events", project=api.project, status="blocked")["events"]) >= 2


AWKWARD_STORES = (
    several_blockers,
    values_that_redaction_lengthens,
    texts_that_are_joined,
    lists_that_are_merged,
    paths_with_odd_spacing,
    a_secret_that_importing_puts_together,
    a_deadlock_from_reopened_work,
)


@pytest.mark.parametrize("fill", AWKWARD_STORES)
def test_values_that_no_request_could_send_survive_export_and_sync(stores, fill):
    api = new_project(stores)
    fill(api)
    assert_export_and_sync_copy(stores, api.project)


PIECES = ["tea", "Always use pnpm.", "茶", "e\u0301", "\U0001f332", '"\\', "[[Tea]]", SECRET, "\x1b[31m", "\x00"]
PIECES += [" ", "  ", "\n", "\r\n", "\t", "\u2028", "\u3000", "/", "#"]
WORDS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
TEXTS = WORDS | st.sampled_from([at_limit(limits.NAME_CHARS - 10), at_limit(limits.TITLE_CHARS - 10)])
TIMES = st.sampled_from([None, "2026-03-02", "1000-01-01", "2026-03-02T14:30:00.000001+05:45"])
ISSUES = st.lists(
    st.tuples(st.sets(st.integers(0, 4)), st.integers(0, 8), st.sampled_from(["open", "in_progress", "closed"])),
    min_size=2,
    max_size=5,
)
WRITES = [
    *("goal", "add", "edit", "depend", "claim", "lease", "done", "abandon", "split", "reopen", "forget an event"),
    *("fail", "ask", "challenge", "answer", "remember", "link elsewhere", "supersede", "confirm", "promote"),
    *("forget a memory", "beads", "markdown", "capture", "notes"),
]
STEPS = st.lists(
    st.tuples(st.sampled_from(WRITES), TEXTS, WORDS, TIMES, ISSUES, st.integers(0, 99), st.integers(0, 99)),
    min_size=15,
    max_size=25,
)


def write(api, kind, long, short, at, issues, one, other):
    """Makes one write through the service's routes, and returns whether it was accepted."""
    state, project = api.app.store.state, api.project
    events, memories = state.events_in(project), state.memories_in(project)
    asking = [event for event in events if event.question]
    event, second = (events[place % len(events)].id if events else "none" for place in (one, other))
    memory = memories[one % len(memories)].id if memories else "none"
    # Each text differs from all others, because a sync folds memories that have the same words.
    text, name = f"{next(NUMBERS)} {long}", f"n{short}"
    if kind == "notes":
        page = notes.folder(api) / "facts.md"
        notes.save(page, f"{page.read_text() if page.exists() else ''}\n## {name}\n\n{text}\n".replace("\0", ""))
        notes.settle(api)
        return len(state.memories_in(project)) > len(memories)

    def feedback(**fields):
        return "POST", f"/events/{event}/feedback", {"feedback": fields, "max_attempts": 2}

    def importing(file, content):
        return "POST", "/import", {"project": project, "files": [{"name": file, "text": content}]}

    beads = [
        issue(f"b{place}", *(f"b{blocker}" for blocker in sorted(blockers)), parent=f"b{parent}", status=status)
        | {"description": long, "notes": short, "close_reason": short, "labels": [name], "created_at": at}
        | {"comments": [{"text": text, "author": name}]}
        for place, (blockers, parent, status) in enumerate(issues)
    ]
    messages = [{"role": "user", "content": f"Never deploy on day {text}."}, {"role": "assistant", "content": name}]
    labels = {"project": project, "tags": [name], "ref": name, "created_at": at}
    placed = {"files": [name], "author": name, "heading": name, "thread": name if other % 2 else None}
    elsewhere = {"project": f"{project}-neighbour", "text": text, "about": [event], "links": [memory]}
    method, path, body = {
        "goal": ("POST", "/projects", {"name": project, "goal": text}),
        "add": ("POST", "/events", labels | {"title": text, "acceptance": [text], "force": True}),
        "edit": ("PATCH", f"/events/{event}", {"description": long, "parent": second}),
        "depend": ("PUT", f"/events/{event}/dependencies/{second}", None),
        "claim": ("POST", f"/events/{event}/claim", {"agent": name}),
        "lease": ("POST", f"/events/{event}/lease", {"agent": name, "seconds": 3600}),
        "done": ("POST", f"/events/{event}/done", {"outcome": text, "rejected": [{"option": name, "reason": long}]}),
        "abandon": ("POST", f"/events/{event}/abandon", {"reason": text}),
        "split": ("POST", f"/events/{event}/split", {"into": [text, f"{next(NUMBERS)} {short}"]}),
        "reopen": ("POST", f"/events/{event}/reopen", {"reason": long}),
        "forget an event": ("DELETE", f"/events/{event}", None),
        "fail": feedback(result="failed", reason=text * 3, lessons=[text]),
        "ask": feedback(result="question", question=text),
        "challenge": feedback(result="challenge", decision=memory, reason=text),
        "answer": ("POST", f"/events/{asking[0].id if asking else event}/answer", {"answer": text}),
        "remember": ("POST", "/memories", labels | placed | {"text": text, "about": [event] if events else []}),
        "link elsewhere": ("POST", "/memories", elsewhere),
        "supersede": ("POST", f"/memories/{memory}/supersede", {"text": text, "reason": text, "created_at": at}),
        "confirm": ("POST", f"/memories/{memory}/confirm", None),
        "promote": ("POST", f"/memories/{memory}/promote", None),
        "forget a memory": ("DELETE", f"/memories/{memory}", None),
        "beads": importing("issues.jsonl", jsonl(beads)),
        "markdown": importing("facts.md", f"## {name}\n- tags: {name}\n\n{text}\n"),
        "capture": ("POST", f"/sessions/s{other % 2}/messages", {"project": project, "messages": messages}),
    }[kind]
    response = api.http.request(method, path, json=body)
    assert response.status_code < 500, response.text
    return response.is_success


@pytest.fixture(scope="module")
def random_store(stores, tmp_path_factory):
    """A store of random projects. Each is copied by export and by sync as soon as it is written."""
    accepted = Counter()

    # The projects pile up in one store, so a failure is not shrunk: each attempt would make the store larger.
    @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(STEPS)
    def write_and_copy(steps):
        api = new_project(stores)
        # Most writes need an event or a memory, so each project begins with an import.
        for step in [("beads", *steps[0][1:]), *steps]:
            accepted[step[0]] += write(api, *step)
        assert_export_and_sync_copy(stores, api.project)

    write_and_copy()
    assert [kind for kind in WRITES if not accepted[kind]] == []
    return stores[0].app


def test_a_random_store_survives_export_and_sync(random_store, empty):
    assert copy_by_export(random_store, empty) == []
    assert records(empty.store.state) == records(random_store.store.state)
    assert empty.export(None).text == random_store.export(None).text


def test_a_random_store_survives_backup(random_store, tmp_path):
    expected = random_store.export(None).text
    with closing(Application(round_trip.copy_by_backup(random_store.home, tmp_path / "restored"))) as restored:
        assert records(restored.store.state) == records(random_store.store.state)
        assert restored.export(None).text == expected


def test_a_random_store_survives_migration_to_postgresql_and_back(random_store, tmp_path, database_url):
    home = round_trip.copy_by_backup(random_store.home, tmp_path / "moved")
    expected = stored_records(home)
    migration.to_database(home, database_url)
    assert not home.journal.exists() and stored_records(home) == expected
    migration.to_folder(home)
    assert home.journal.exists() and stored_records(home) == expected


def test_a_record_of_several_megabytes_survives_sync(stores, empty):
    with empty.store.transaction("add") as tx:
        event = tx.event(None, project="large", title="Large", acceptance=["x" * limits.TEXT_CHARS] * 21)
    assert copy_by_sync(empty, stores[2], "large") == []
    assert stores[2].store.state.events[event.id] == replace(event, shared_by="a teammate")


def test_a_creation_date_that_a_sync_changed_survives_export(stores, empty):
    api, other = new_project(stores), stores[2]
    # Both stores import one issue, with different dates. The later sync wins, and changes nothing else.
    load(api, "issues.jsonl", jsonl([issue("a", created_at="2026-03-05")]))
    file = {"name": "issues.jsonl", "text": jsonl([issue("a", created_at="2026-03-01")])}
    other.importer.import_files(Import(project=api.project, files=[file], wait=False))
    copy_by_sync(api.app, other, api.project)
    copy_by_sync(other, api.app, api.project)
    assert copy_by_export(api.app, empty, api.project) == []
    (event,) = state_at(empty.store.journal.history(), datetime(2026, 3, 3, tzinfo=UTC)).events.values()
    assert event.created_at.day == 1


def test_an_export_of_release_0_2_0_imports_whole(empty):
    empty.store.clock = lambda: datetime(2026, 12, 29, 9, tzinfo=UTC)  # on any later day, the import is a day of use
    text = RELEASED_EXPORT.read_text(encoding="utf-8")
    report, state = load_export(empty, text), empty.store.state
    assert (report.problems, report.created, report.edges) == ([], 13, 13)
    opening = next(event for event in state.events.values() if event.ref == "shop-5")
    blockers = [state.events[other].ref for other in state.targets("depends_on", opening.id)]
    assert blockers == ["shop-1", "shop-3", "shop-4"]
    assert empty.export(None).text == text


def test_an_import_that_takes_a_secret_out_names_the_line(empty):
    text = RELEASED_EXPORT.read_text(encoding="utf-8").replace("Deploy on Mondays", SECRET)
    assert "a secret or a control character was removed in line 16." in load_export(empty, text).warnings[0]
    assert "hunter2" not in empty.home.journal.read_text()


def test_import_exits_with_1_and_names_what_it_dropped(anywhere):
    lines = RELEASED_EXPORT.read_text(encoding="utf-8").splitlines(keepends=True)
    lines[12] = lines[12].replace('"text"', '"txet"')
    (anywhere.cwd / "export.jsonl").write_text("".join(lines), encoding="utf-8")
    result = anywhere.run("import", "export.jsonl")
    assert result.code == 1 and "12 created" in result.out
    assert f"line 13: {json.loads(lines[12])['id']}: " in result.err and "Dropped: export.jsonl line 13" in result.err
    # A file of which nothing can be read is a drop too, even though the file beside it is whole.
    (anywhere.cwd / "tasks").mkdir()
    (anywhere.cwd / "tasks" / "whole.jsonl").write_text(jsonl([issue("a")]))
    (anywhere.cwd / "tasks" / "damaged.jsonl").write_bytes(bytes(range(256)))
    result = anywhere.run("--json", "import", "tasks")
    assert result.code == 1
    assert [Path(drop["file"]).name for drop in json.loads(result.out)["dropped"]] == ["damaged.jsonl"]


def test_import_exits_with_0_when_it_only_skips(anywhere):
    two_parents = issue("d", parent="a")
    two_parents["dependencies"].append({"depends_on_id": "c", "type": "parent-child"})
    issues = [issue("a"), issue("a"), issue("b", status="tombstone"), issue("c", "b", "elsewhere"), two_parents]
    (anywhere.cwd / "issues.jsonl").write_text(jsonl(issues))
    (anywhere.cwd / "metrics.jsonl").write_text(jsonl([{"seconds": 3}]))
    report = anywhere.json("import", "issues.jsonl", "metrics.jsonl", "--project", "skips")
    assert (report["created"], report["skipped"], len(report["problems"]), report["dropped"]) == (3, 1, 5, [])


def test_sync_exits_with_1_and_names_what_it_dropped(anywhere):
    cli = anywhere.using(TREERING_PROJECT="synced")
    cli.text("remember", "Prices are in cents")
    cli.text("sync")
    (file,) = cli.cwd.glob(".treering/*/*.json")
    file.with_name("settings.json").write_text("{}")
    assert len(cli.json("sync")["problems"]) == 1
    file.write_text(file.read_text()[:80])
    result = cli.run("sync")
    assert result.code == 1 and f"Dropped: .treering/{file.parent.name}/{file.name}." in result.err

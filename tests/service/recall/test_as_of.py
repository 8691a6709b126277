from concurrent.futures import ThreadPoolExecutor

import pytest
from support.api import section

from treering.service.store import snapshots

pytestmark = pytest.mark.both_backends


def test_recall_as_of_gives_the_decision_that_held_then(api):
    old = api.remember("We use MySQL as the database", created_at="2025-01-10")
    new = api.post(f"/memories/{old}/supersede", text="We use Postgres", reason="JSONB", created_at="2025-03-01")["id"]
    later = api.remember("The database is backed up nightly", created_at="2025-06-01")

    def known(day):
        return set(section(api.recall("which database do we use", as_of=day), "related"))

    assert (known("2024-12-31"), known("2025-01-10"), known("1 April 2025")) == (set(), {old}, {new})
    assert known(None) == {new, later}
    api.ok("DELETE", f"/memories/{old}")
    assert known("2025-02-01") == set()


def test_others_go_on_while_the_past_is_built_and_what_they_forget_is_not_shown(api, monkeypatch):
    kept, gone = (api.remember(f"We use {name} as the database", created_at="2025-01-10") for name in ("MySQL", "H2"))
    state_at, waiting = snapshots.state_at, [gone]

    def interrupted(*arguments):
        past = state_at(*arguments)
        while waiting:
            pool.submit(api.ok, "DELETE", f"/memories/{waiting.pop()}").result(30)
        return past

    monkeypatch.setattr(snapshots, "state_at", interrupted)
    as_of = api.app.retriever.snapshots.as_of(api.app.store.clock())
    with ThreadPoolExecutor(1) as pool, as_of as source, source.read() as past:
        assert past.reader.node(kept) and not past.reader.node(gone)


def test_an_imported_task_graph_has_a_past(api):
    text = (
        '{"id": "a", "title": "Pick a queue", "created_at": "2025-01-01T09:00:00Z", "status": "closed",'
        ' "closed_at": "2025-02-01T09:00:00Z", "close_reason": "Redis"}\n'
        '{"id": "b", "title": "Send mail", "created_at": "2025-01-02T09:00:00Z",'
        ' "dependencies": [{"depends_on_id": "a"}]}\n'
    )
    api.post("/import", project=api.project, files=[{"name": "issues.jsonl", "text": text}])
    before, after = (api.recall("Send mail", as_of=day)["text"] for day in ("2025-01-15", "2025-02-01"))
    assert "Blocked by: Pick a queue" in before and "Redis" not in before
    assert "Pick a queue → Redis" in after

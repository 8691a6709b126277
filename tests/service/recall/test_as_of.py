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


def test_a_projects_past_has_what_it_leads_to_elsewhere_and_reads_nothing_else(api, monkeypatch):
    other, store = f"{api.project} other", api.app.store
    api.done(cloud := api.add("Pick a cloud", project=other), "Hetzner, for its price")
    unrelated = api.remember("The logo is green", project=other)
    api.done(queue := api.add("Pick a queue"), "Redis, which we run already")
    api.add("Send mail", queue)
    old = api.remember("Mail is sent through Postfix")
    api.ok("DELETE", f"/memories/{(blank := api.supersede(old, 'Mail is sent through Exim', 'Simpler'))}")
    with store.transaction("edit") as tx:
        newer, newest = (tx.memory(None, project=other, text=f"Mail goes to {name}").id for name in ("SES", "Mailgun"))
        tx.link("supersedes", newer, blank, at=tx.at)
        tx.link("supersedes", newest, newer, at=tx.at)
    then, read, records = store.clock(), [], store._records

    def packs():
        return [api.recall(task, as_of=then.isoformat())["text"] for task in ("Send mail", "how is mail sent", cloud)]

    monkeypatch.setattr(store, "_records", lambda *span: [read.append(each) or each for each in records(*span)])
    with api.app.retriever.snapshots.as_of(then, api.project) as source:
        assert source.past.state.newest(old).id == newest
    assert queue in str(read) and "The logo is green" not in str(read) and not source.past.state.find_node(unrelated)
    scoped = packs()
    assert "Redis" in scoped[0] and "Hetzner" in scoped[2]
    monkeypatch.setattr(snapshots._Past, "_projects", lambda _, present: present.project_names())
    assert scoped == packs()

"""`forget` takes exactly what its preview shows, and says what stays."""

from contextlib import contextmanager

import pytest
from support.team_server import holder, team_server
from support.transcripts import agent, claude, files_with, say, stored, texts, user

from treering.service.text.transcripts.model import Finding

OLD, NEW = "The staging host is osprey-4471.internal", "Deploys to staging go through the bastion kittiwake-9920"
OTHER = "The refunds are sent by the payout worker"


def forget(api, **chosen):
    """Confirms the preview, and checks that it named all that changed."""
    request = {"project": api.project, **chosen}
    before = {memory.id for memory in stored(api)}
    preview = api.post("/forget", **request)
    assert not preview["done"] and {memory.id for memory in stored(api)} == before
    assert api.post("/forget", **request, confirm=preview["digest"]) == preview | {"done": True}
    listed = {item["id"] for item in preview["erased"] + preview["cut"]}
    assert before - {memory.id for memory in stored(api)} == listed & before
    return preview


def reasons(items):
    return {item["text"]: item["why"] for item in items}


@pytest.mark.both_backends
def test_a_statement_goes_with_its_copies_quotations_and_echo(api):
    old = api.remember(OLD)
    new = api.supersede(old, NEW, "the host was closed")
    copy = api.remember(f"{NEW}.", personal=True)
    say(api, user(f"{OTHER}. {NEW.lower()}."), agent("Noted, **kittiwake-9920** it is. I have read the payout worker."))
    say(api, user("How do we deploy?"), agent(f"{NEW}. Run make deploy there."), session="s2")
    event = api.add("Document the bastion", description=f"{OLD}, for now")
    report = forget(api, id=new, versions=True)
    assert {new, old, copy} <= {item["id"] for item in report["erased"]}
    assert "the assistant's echo" in reasons(report["cut"]).values()
    assert event in [item["id"] for item in report["staying"]]
    assert files_with(api, "kittiwake") == []
    assert {f"{OTHER}. …", "… I have read the payout worker.", "… Run make deploy there."} <= set(texts(api))


def test_a_chinese_statement_and_its_echo(api):
    memory = api.remember("灰度环境的跳板机在乌鲁木齐机房")
    say(
        api,
        user("退款由结算服务负责发送。灰度环境的跳板机在乌鲁木齐机房。"),
        agent("明白，乌鲁木齐机房那台。结算服务的代码我看过了。"),
    )
    forget(api, id=memory)
    assert files_with(api, "乌鲁木齐") == [] and "…结算服务的代码我看过了。" in texts(api)


def test_turns_that_only_look_alike_are_left_whole(api):
    say(api, user("Why did we use pnpm here? The port is 8080 in that package."), agent("Because pnpm is strict."))
    before = set(texts(api, kind="note"))
    for text in "Prefer pnpm", "The port is 80":
        forget(api, id=api.remember(text))
    assert set(texts(api, kind="note")) == before


def test_what_stays_is_named(api):
    old = api.remember("The queue runs on the host petrel")
    new = api.supersede(old, "Jobs wait in the table outbox_jobs", "simpler")
    say(api, user("Jobs wait in the table outbox_jobs"), agent("Then the broker can be switched off entirely."))
    (answer,) = stored(api, author="assistant")
    assert api.ok("DELETE", f"/memories/{new}")["warnings"] == [
        f"{old} stays: an earlier version.",
        f"{answer.id} stays: the assistant's answer, which may repeat it in other words.",
    ]


def test_conditions_are_combined(api):
    def turn(session, day, text):
        say(api, user(text) | {"timestamp": f"2026-03-0{day}T23:30:00Z"}, agent("Fine by me, then."), session=session)

    turn("abc-1", 1, "The gannet service parses the invoices")
    turn("abc-1", 2, "The fulmar service prints the labels")
    turn("abd-2", 3, "The gannet service parses the invoices")
    api.remember("The skua cache is cold on Mondays", author="ann", created_at="2026-03-01")
    api.remember(OTHER, author="ann", created_at="2026-03-05")
    forget(api, session="abc", since="2026-03-03T00:00:00+08:00")
    assert files_with(api, "fulmar") == [] and files_with(api, "gannet")
    assert [*reasons(forget(api, author="ann", until="2026-03-01")["erased"])] == ["The skua cache is cold on Mondays"]
    api.post("/injections", project=api.project, session="abd-2", prompt="Where is the puffin report kept?")
    api.app.activity_log.flush()
    assert files_with(api, "puffin")
    forget(api, session="last")
    assert files_with(api, "puffin") == []
    assert {memory.thread for memory in stored(api)} == {"session:abc-1", None}
    forget(api, session="abc-1")
    turn("abc-1", 1, "The gannet service parses the invoices")
    assert texts(api) == [OTHER] and files_with(api, "gannet") == files_with(api, "skua") == []
    assert forget(api, author="nobody")["erased"] == []


def test_an_import_goes_whole_and_does_not_come_back(api):
    task = '{"id": "x-1", "title": "Replace the guillemot parser", "status": "open", "issue_type": "task"}\n'
    session = claude(user("The guillemot parser drops empty rows"), agent("I can see that in its loop."))
    files = {"issues.jsonl": task, "s1.jsonl": session, "CLAUDE.md": "- NEVER run the guillemot job by day\n"}
    files = [{"name": name, "text": text, "repository": "birds-0a1b2c"} for name, text in files.items()]
    api.remember(OTHER)
    api.post("/import", project=api.project, files=files)
    (found,) = api.get("/imports", project=api.project)["imports"]
    assert len(forget(api, import_id=found["id"])["erased"]) >= 4
    api.post("/import", project=api.project, files=files)
    assert texts(api) == [OTHER] and files_with(api, "guillemot") == []


def test_one_file_of_an_import_goes_alone(api):
    files = {"CLAUDE.md": "- NEVER run the puffin job by day\n", "AGENTS.md": f"- {OTHER}\n"}
    files = [{"name": name, "text": text, "repository": "birds-0a1b2c"} for name, text in files.items()]
    api.post("/import", project=api.project, files=files)
    forget(api, import_id="birds-0a1b2c", import_files=["CLAUDE.md"])
    assert texts(api) == [OTHER] and files_with(api, "puffin") == []


def test_what_was_learnt_from_a_turn_goes_when_nothing_is_left_of_it(api, monkeypatch):
    said = "我们决定用 Pulsar 做消息队列，因为吞吐量高。"
    learnt = [Finding(said, "decision", "confirmed", "user")]
    monkeypatch.setattr("treering.service.features.capture.sessions.distil", lambda turn: learnt)
    say(api, user(said))
    forget(api, id=api.remember("消息队列使用 Pulsar"))
    assert files_with(api, "Pulsar") == []


def test_a_short_rule_goes_from_an_answer_that_says_nothing_else(api):
    rule = api.remember("Always use fulmar for formatting.")
    say(api, user("Which formatter?"), agent("You use fulmar for formatting. Formatting with fulmar takes an hour."))
    forget(api, id=rule)
    assert "… Formatting with fulmar takes an hour." in texts(api)


def test_a_stale_preview_and_bad_requests_change_nothing(api):
    api.remember(OTHER, author="ann")
    request = {"project": api.project, "author": "ann"}
    digest = api.post("/forget", **request)["digest"]
    api.remember("Labels are printed at night", author="ann")
    api.refused(409, "POST", "/forget", request | {"confirm": digest})
    api.refused(404, "POST", "/forget", request | {"session": "nope"})
    api.refused(404, "POST", "/forget", request | {"import_id": "nope"})
    for bad in ({}, {"id": "m1", "author": "ann"}, {"since": "2026-03-02", "until": "2026-03-01"}, {"since": "soon"}):
        api.refused(422, "POST", "/forget", {"project": api.project} | bad)
    assert len(texts(api)) == 2


def test_on_a_server_an_author_is_a_token_and_a_preview_shows_nobody_elses_turns(tmp_path, monkeypatch):
    monkeypatch.setattr("treering.service.features.capture.distill.SURE", 1.1)  # a finding would be shared
    with team_server(tmp_path) as owner:
        ann, bob = holder(owner, "ann", "shop"), holder(owner, "bob", "shop")
        say(bob, user(f"{OTHER}. {NEW}."), agent("I have read the payout worker."))
        preview = ann.post("/forget", id=(memory := ann.remember(NEW)))
        assert "payout" not in str(preview)
        ann.post("/forget", id=memory, confirm=preview["digest"])
        assert files_with(owner, "kittiwake") == []
        ann.remember(OLD)
        forget(owner, author="bob")
        assert texts(owner) == [OLD] and files_with(owner, "payout") == []


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_copy_written_while_forget_plans_is_not_missed(api, monkeypatch, confirmed):
    memory, store = api.remember(OLD), api.app.store
    request = {"project": api.project, "id": memory}
    digest, snapshot = api.post("/forget", **request)["digest"], store.whole_snapshot

    @contextmanager
    def then_write():
        monkeypatch.undo()
        with snapshot() as found:
            yield found
        with store.transaction("remember") as tx:
            tx.memory(None, project=api.project, text=f"{OLD}.")

    monkeypatch.setattr(store, "whole_snapshot", then_write)
    if confirmed:
        assert api.http.post("/forget", json=request | {"confirm": digest}).status_code == 409
    else:
        api.ok("DELETE", f"/memories/{memory}")
    assert len(stored(api)) == 2 * confirmed

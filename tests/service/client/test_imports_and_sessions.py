"""The typed client's imports, upkeep and sessions, against a real service process."""

import pytest
from support.imports import write
from support.processes import command_line

from treering import Client
from treering.service.base import limits
from treering.service.client import upload

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with command_line(tmp_path_factory.mktemp("client")) as cli:
        yield cli.with_service().home


@pytest.fixture
def client(home, request):
    with Client(home=home, project=request.node.name) as client:
        yield client


def test_a_folder_is_sent_in_batches_and_one_bad_file_is_a_warning(client, tmp_path, monkeypatch):
    for name in "abc":
        write(tmp_path / f"{name}.md", f"# Team {name}\n\nIt sits in room {name}.\n")
    (tmp_path / "broken.md").write_bytes(b"\0\0\1\1" * 50)
    monkeypatch.setattr(limits, "LIST_ITEMS", 2)
    report = client.import_path(tmp_path)
    assert (report.created, report.warnings) == (3, ["broken.md is not text."])


def test_upkeep(client, tmp_path):
    write(tmp_path / "app.py", "TIMEOUT = 30")
    old = client.remember("The timeout is 30 s", heading="Timeout", files=["app.py"], root=str(tmp_path))
    assert client.recall(file="app.py").items[0].id == old.id
    new = client.remember("The timeout is 60 s")
    assert client.review().conflicts[0].newer.id == new.id
    assert client.settle("60 s", reason="slow uploads").supersedes[0].id == old.id
    assert client.garden().stages["green"] == 1
    assert client.promote(new.id).project == "global"


def test_event_batches_and_sessions(client):
    first, second = client.add_events(["Design", {"title": "Build", "depends_on": ["Design"]}])
    assert second.depends_on == [first.id]
    messages = [{"role": "user", "content": "Fix the login page"}, {"role": "assistant", "content": "It is fixed."}]
    assert client.add_messages("web/1", messages).turns == 1
    assert client.handoff().session == "web/1"
    assert client.context(messages, budget=2_000).messages[-1] == messages[-1]


def test_a_refused_request_is_a_drop_unless_its_files_hold_no_knowledge(client, monkeypatch):
    monkeypatch.setattr(limits, "LIST_ITEMS", 1)
    texts = {"a.md": "# Team\n\nIt sits upstairs.", "metrics.jsonl": "{}", "bad.jsonl": '{"id": "a", "title": []}'}
    report = upload.send(client._session, client.project, map(upload.Source, texts, texts.values()), wait=False)
    assert [drop["file"] for drop in report["dropped"]] == ["bad.jsonl"]

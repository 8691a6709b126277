import pytest
from support.api import Api
from support.notes import change, current, folder, save, settle, stepped, without_section

from treering.service.memories.write import revise

SIXTY, NINETY, OTHER = "The timeout is 60 s.", "The timeout is 90 s.", "Invoices are kept in Postgres."
OPEN, MIDDLE, CLOSE = "<" * 7 + " HEAD", "=" * 7, ">" * 7 + " main"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with stepped(tmp_path_factory.mktemp("undo")) as api:
        yield api


@pytest.fixture
def api(service, request):
    return Api(service.app, service.http, request.node.name)


@pytest.fixture
def facts(api):
    api.remember_all([SIXTY, OTHER], kind="fact")
    return folder(api) / "facts.md"


def saved(api, path, text):
    save(path, text)
    settle(api, 2)
    return current(api)


def conflicts(api):
    found = api.get("/memories", project=api.project, superseded=False)["memories"]
    return sorted(memory["text"] for memory in found if memory["conflicts"])


@pytest.mark.parametrize(
    ("edit", "after"),
    [
        (lambda text: text.replace("60 s", "90 s"), [OTHER, NINETY]),
        (lambda text: without_section(text, "60 s"), [OTHER]),
        (lambda text: text + "## Reports run nightly.\n", [OTHER, "Reports run nightly.", SIXTY]),
    ],
    ids=["change", "removal", "addition"],
)
def test_undo_and_redo_are_edits(api, facts, edit, after):
    buffer = facts.read_text()
    for _ in range(2):
        assert saved(api, facts, edit(buffer)) == after
        assert saved(api, facts, buffer) == [OTHER, SIXTY]
        assert "60 s" in facts.read_text()


def test_undoing_a_label_is_an_edit(api, facts):
    buffer = facts.read_text()
    for text, rules in (buffer.replace("fact, P1", "fact, P0", 1), 1), (buffer, 0):
        saved(api, facts, text)
        assert api.get("/memories", project=api.project, priority="P0")["total"] == rules


def test_an_old_buffer_does_not_undo_someone_elses_change(api, facts):
    buffer = facts.read_text().replace("60 s", "90 s")
    saved(api, facts, buffer)
    api.supersede(api.search("timeout")[0], "Requests never time out.", "streaming")
    assert saved(api, facts, buffer) == [OTHER, "Requests never time out."]


def test_a_second_editor_that_missed_a_change_makes_a_conflict(api, facts):
    buffer = facts.read_text()
    saved(api, facts, buffer.replace("60 s", "90 s") + "## Reports run nightly.\n")
    found = saved(api, facts, buffer.replace("Postgres", "SQLite"))
    assert found == ["Invoices are kept in SQLite.", "Reports run nightly.", SIXTY, NINETY]
    assert conflicts(api) == [SIXTY, NINETY]


def test_undo_on_an_events_page_is_an_edit(api):
    event = api.add("Write the API", description="REST.")
    page = folder(api) / "events" / "write-the-api.md"
    buffer = page.read_text()
    for words, status in ("gRPC.", "done"), ("GraphQL.", "done"), ("REST.", "todo"):
        saved(api, page, buffer.replace("REST.", words).replace("status: todo", f"status: {status}"))
        assert (api.event(event)["description"], api.event(event)["status"]) == (words, status)


def test_an_event_that_was_changed_in_two_places_gets_a_note(api):
    event = api.add("Pick a queue")
    page = folder(api) / "events" / "pick-a-queue.md"
    buffer = page.read_text()
    api.ok("PATCH", f"/events/{event}", {"title": "Pick a broker"})
    api.done(event, "Kafka.")
    saved(api, page, buffer.replace("# Pick a queue", "# Pick a bus") + "## Outcome\nRedis.\n")
    assert (api.event(event)["title"], api.event(event)["outcome"]) == ("Pick a bus", "Redis.")
    for words in '"Pick a bus" has replaced "Pick a broker"', '"Redis." has replaced "Kafka."':
        assert any(words in text for text in current(api))


def test_a_page_with_conflict_markers_is_left_alone_until_they_are_resolved(api, facts):
    buffer = facts.read_text()
    merged = buffer.replace(f"## {SIXTY}", f"{OPEN}\n## {NINETY}\n{MIDDLE}\n## The timeout is 45 s.\n{CLOSE}")
    assert saved(api, facts, merged) == [OTHER, SIXTY]
    api.remember("A later arrival.")
    (warning,) = api.post("/notes", project=api.project)["warnings"]
    assert "facts.md has merge conflict markers, from line 3" in warning
    assert facts.read_text() == merged
    api.ok("DELETE", f"/memories/{api.search('invoices Postgres')[0]}")
    assert "Postgres" not in facts.read_text() and "45 s" in facts.read_text()
    assert saved(api, facts, buffer.replace("60 s", "90 s")) == ["A later arrival.", NINETY]
    assert "A later arrival." in facts.read_text()
    assert api.post("/notes", project=api.project)["warnings"] == []


def test_conflict_markers_are_knowledge_by_no_other_door(api, facts):
    conflict = f"{OPEN}\n- Never use yarn.\n{MIDDLE}\n- Never use pnpm.\n{CLOSE}"
    for path in "/memories", "/plan":
        assert (
            "conflict markers" in api.refused(422, "POST", path, {"project": api.project, "text": conflict})["detail"]
        )
    messages = [{"role": "user", "content": conflict}, {"role": "assistant", "content": "Which side?"}]
    api.post("/sessions/s/messages", project=api.project, messages=messages, wait=True)
    assert api.get("/memories", project=api.project, priority="P0")["total"] == 0
    quoted = f"A conflict looks like this:\n```\n{conflict}\n```"
    api.remember(quoted)
    settle(api, 1)
    change(facts, "60 s", "90 s")
    settle(api, 2)
    assert {quoted, NINETY} <= set(current(api))


def test_an_entry_that_another_folder_has_changed_becomes_a_conflict(api, facts):
    buffer = facts.read_text()
    with api.app.store.transaction("edit notes") as tx:
        revise(
            tx, tx.reader.with_text(api.project, OTHER)[0], "edited", text="Invoices go to a bucket.", source="notes"
        )
    for word in "SQLite", "DuckDB":
        saved(api, facts, buffer.replace("Postgres", word))
        assert conflicts(api) == [f"Invoices are kept in {word}.", "Invoices go to a bucket."]


def test_typed_entries_that_differ_only_in_a_secret_stay_two(api, facts):
    buffer = facts.read_text() + "".join(f"## The password is {'hunter'}{number}\n" for number in (22, 33))
    for _ in range(2):
        assert saved(api, facts, buffer).count("The password is [redacted-password]") == 2


def test_a_watched_file_with_conflict_markers_is_named_and_changes_nothing(api, tmp_path):
    rules = tmp_path / "AGENTS.md"
    save(rules, "- Never use yarn.\n")
    api.ok("POST", "/watches", {"project": api.project, "path": str(rules)})
    before = current(api)
    save(rules, f"{OPEN}\n- Never use yarn.\n{MIDDLE}\n- Never use pnpm.\n{CLOSE}\n")
    settle(api)
    assert current(api) == before
    assert "conflict markers" in api.get("/watches", project=api.project)["watches"][0]["problem"]

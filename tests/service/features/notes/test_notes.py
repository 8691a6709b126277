import sqlite3
import time
from contextlib import closing

import pytest
from support.api import Api
from support.notes import change, current, folder, save, settle, stepped, without_section

from treering.service.features.notes import layout, page_renderer

LONG = "Deploys go through the staging cluster first, and wait there for an hour so that the smoke tests can run twice."
THREE = ["Invoices are kept in Postgres.", LONG, "请求的超时是三十秒。"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with stepped(tmp_path_factory.mktemp("notes")) as api:
        yield api


@pytest.fixture
def api(service, request):
    return Api(service.app, service.http, request.node.name)


@pytest.fixture
def ids(api):
    return api.remember_all(THREE, kind="fact")


@pytest.fixture
def facts(api, ids):
    return folder(api) / "facts.md"


def stored(api):
    return api.get("/memories", project=api.project)["total"]


def holding(api, text):
    return [
        p for p in api.app.home.path.rglob("*") if text in p.name or (p.is_file() and text.encode() in p.read_bytes())
    ]


def test_the_folder_shows_what_is_current(api):
    old = api.remember("The queue is RabbitMQ.", kind="decision", created_at="2026-03-02")
    api.post(f"/memories/{old}/supersede", text="The queue is Kafka.", reason="volume", created_at="2026-03-09")
    api.remember("Tabs, not spaces.", kind="preference")
    api.remember("A raw turn.", thread="chat")
    archived = api.remember(f"{LONG} The rest is detail.")
    with api.app.store.transaction("wither") as tx:
        tx.memory(archived, archived=True)
    root = folder(api)
    pages = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*.md")}
    assert pages.keys() == {"_index.md", "facts.md", "preferences.md", "decisions/2026-03.md"}
    assert "Kafka" in pages["decisions/2026-03.md"]
    assert "Tabs" in pages["preferences.md"]
    assert "(archived)" in pages["facts.md"]
    assert "[[decisions/2026-03]]" in pages["_index.md"]
    assert not any(word in text for word in ("RabbitMQ", "raw turn", "is detail") for text in pages.values())


@pytest.mark.parametrize("words", ["Postgres", "staging", "hour", "三十"])
def test_an_edit_saved_by_renaming_supersedes(api, ids, facts, words):
    at = next(at for at, text in enumerate(THREE) if words in text)
    save(facts.with_name("facts.md.tmp"), facts.read_text().replace(words, "other", 1))
    facts.rename(facts.with_name("facts.md~"))
    settle(api, 2)
    facts.with_name("facts.md.tmp").rename(facts)
    settle(api)
    assert current(api) == sorted(text.replace(words, "other") for text in THREE)
    assert api.app.store.state.newest(ids[at]).text == THREE[at].replace(words, "other")
    assert stored(api) == 4


def test_new_entries_in_every_form(api, facts):
    fenced = "Run:\n```sh\n## not a heading\n```"
    change(facts, "## Invoices", f"## Build\n{fenced}\n\n## Invoices")
    save(facts, facts.read_text() + "Appended words.\n")
    save(facts.with_name("_index.md"), facts.with_name("_index.md").read_text() + "- One point\n- A second\n")
    save(facts.parent / "decisions" / "cache.md", "---\nowner: me\n---\n# Cache\n\nWe use Redis.\n")
    save(facts.with_name("Untitled.md"), "")
    settle(api)
    assert current(api) == sorted([*THREE, fenced, "Appended words.", "One point", "A second", "We use Redis."])
    (decision,) = api.get("/memories", project=api.project, kind="decision")["memories"]
    assert decision["id"] in api.search("Redis")
    assert (facts.parent / "decisions" / "cache.md").read_text().startswith("---\nowner: me\n---")
    assert facts.with_name("Untitled.md").exists()


def test_a_removal_can_be_restored(api, ids, facts):
    save(facts, without_section(facts.read_text(), "三十"))
    settle(api)
    assert current(api) == sorted(THREE[:2])
    api.post(f"/memories/{ids[2]}/restore")
    settle(api, 1)
    assert "三十" in facts.read_text()


@pytest.mark.slow
def test_a_file_cut_short_anywhere_or_deleted_loses_nothing(api, facts):
    whole = facts.read_bytes()
    for length in range(0, len(whole) - 1, 2):
        save(facts, whole[:length])
        folder(api)
        assert (facts.read_bytes(), length) == (whole, length)
    facts.unlink()
    settle(api)
    assert (facts.read_bytes(), stored(api)) == (whole, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_another_encoding_is_no_edit(api, ids, encoding):
    api.remember("Releases are announced with 🎉 in the channel.")
    facts, before = folder(api) / "facts.md", current(api)
    save(facts, facts.read_text().replace("\n", "\r\n"), encoding)
    settle(api)
    assert (current(api), stored(api)) == (before, 4)


@pytest.mark.parametrize(("text", "encoding"), [("超时", "gbk"), ("用 Redis 缓存", "gbk"), ("Use 5 µs ± 2", "cp1252")])
def test_a_few_words_in_a_legacy_encoding_are_not_garbled(api, text, encoding):
    api.remember(text)
    save(facts := folder(api) / "facts.md", facts.read_text(), encoding)
    settle(api)
    assert (current(api), stored(api)) == ([text], 1)


def test_an_edit_of_the_only_chinese_line_is_not_garbled(api):
    api.remember("超时")
    save(facts := folder(api) / "facts.md", facts.read_text().replace("超时", "超时 30"), "gbk")
    settle(api)
    assert current(api) == ["超时 30"]


def test_one_damaged_byte_costs_neither_the_edit_nor_the_other_entries(api, facts):
    save(facts, facts.read_bytes() + b"The caf\xe9 opens at nine.\n")
    settle(api)
    assert current(api) == sorted([*THREE, "The caf\ufffd opens at nine."])


def test_when_both_sides_changed_both_are_kept(api, ids, facts):
    change(facts, "Postgres", "SQLite")
    theirs = api.supersede(ids[0], "Invoices are kept in a bucket.", "cost")
    settle(api, 1)
    assert "SQLite" in facts.read_text()
    settle(api)
    (ours,) = api.app.store.state.conflicts(theirs)
    assert api.get(f"/memories/{ours}")["text"] == "Invoices are kept in SQLite."
    assert all(word in facts.read_text() for word in ("SQLite", "bucket", "may conflict"))


def test_an_editor_that_never_reloads_removes_and_reverts_nothing(api, ids, facts):
    buffer = facts.read_text()
    api.remember("A later arrival.")
    api.ok("PATCH", f"/memories/{ids[1]}", {"priority": "P0"})
    settle(api, 1)
    for word in "SQLite", "DuckDB":
        save(facts, buffer.replace("Postgres", word) + f"## Reports\nThey read from {word} nightly.\n")
        settle(api)
    later = ["A later arrival.", "Invoices are kept in DuckDB.", "They read from DuckDB nightly."]
    assert current(api) == sorted([*THREE[1:], *later])
    assert api.get(f"/memories/{ids[1]}")["priority"] == "P0"


def test_labels_are_edited_and_entries_moved_or_copied(api, ids, facts):
    save(facts.with_name("copy.md"), facts.read_text())
    settle(api)
    save(facts, facts.read_text().replace("fact, P1", "fact, P0", 1))
    settle(api)
    assert api.get(f"/memories/{ids[0]}")["priority"] == "P0"
    text = facts.read_text()
    save(facts, without_section(text, "三十"))
    settle(api)
    save(
        other := facts.with_name("preferences.md"),
        other.read_text() + text[text.index("## 请求") : text.index("## Add")],
    )
    settle(api)
    assert api.get(f"/memories/{ids[2]}")["kind"] == "preference"
    assert (current(api), stored(api)) == (sorted(THREE), 3)


def test_secrets_and_forgotten_text_leave_the_files(api, ids, facts):
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    save(facts, facts.read_text() + f"The bot's token is {secret}\n")
    settle(api)
    assert not holding(api, secret)
    memory, event = api.remember("The codename is quetzal."), api.add("Buy ocelot")
    api.add("Announce it", event)
    buffer = (folder(api) / "facts.md").read_text()
    change(facts, "Postgres", "SQLite")
    api.ok("DELETE", f"/memories/{memory}")
    api.ok("DELETE", f"/events/{event}")
    assert not [path for word in ("quetzal", "ocelot") for path in holding(api, word) if "kuzu" not in path.parts]
    assert "Invoices are kept in SQLite." in current(api)
    save(facts, buffer)
    settle(api)
    assert "quetzal" not in facts.read_text() + str(current(api))


def test_a_refused_edit_is_set_aside(api, facts):
    save(facts, facts.read_text() + "word " * 50_000)
    settle(api)
    assert current(api) == sorted(THREE)
    assert facts.with_name("facts.refused.txt").read_text().count("word") == 50_000


@pytest.mark.slow
def test_an_events_page_changes_the_event(api):
    schema, other = api.add("Design the schema"), api.add("Pick a host")
    api.done(schema, "One table for each tenant.")
    event = api.add("Write the API", schema, acceptance=["It pages"], description="REST.\n## Acceptance\n- forged")
    page = folder(api) / "events" / "write-the-api.md"
    assert "[[events/design-the-schema|Design the schema]]" in page.read_text()
    change(page, "- It pages", "- It pages\n- It is fast")
    change(page, "# Write the API", "# Write the v2 API")
    change(page, "schema]]", "schema]]\n- [[pick-a-host]]")
    api.ok("PATCH", f"/events/{event}", {"priority": 0})
    change(page.with_name("design-the-schema.md"), "each tenant", "all tenants")
    save(page.with_name("new.md"), "# Load test\n\nWith real data.\n")
    settle(api)
    found = api.event(event)
    assert (found["title"], found["acceptance"]) == ("Write the v2 API", ["It pages", "It is fast"])
    assert (set(found["depends_on"]), found["priority"]) == ({schema, other}, 0)
    assert found["description"] == "REST.\n## Acceptance\n- forged"
    assert api.event(schema)["outcome"] == "One table for all tenants."
    assert api.get("/events", project=api.project)["total"] == 4
    page = page.rename(page.with_name("api.md"))
    save(page, page.read_text() + "## Outcome\nFastAPI it is.\n")
    settle(api)
    assert (api.event(event)["status"], api.event(event)["outcome"]) == ("done", "FastAPI it is.")
    whole = page.read_bytes()
    for length in range(0, len(whole) - 1, 5):
        save(page, whole[:length])
        assert (folder(api) / "events" / "api.md").read_bytes() == whole
    change(page, "status: done", "status: todo")
    settle(api)
    assert api.event(event)["status"] == "todo"
    assert not page.with_name("write-the-api.md").exists()


@pytest.mark.slow
def test_only_what_changed_is_rendered_even_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "PAGE_ENTRIES", 2)
    rendered, render = [], page_renderer.PageRenderer.render
    monkeypatch.setattr(
        page_renderer.PageRenderer, "render", lambda *args: rendered.append(args[1].name) or render(*args)
    )
    with stepped(tmp_path) as api:
        ids, root = api.remember_all(THREE), folder(api)
        rendered.clear()
        api.post(f"/memories/{ids[0]}/use")
        api.search("invoices")
    with stepped(tmp_path) as api:
        settle(api)
        assert rendered == []
    change(root / "facts" / "facts-2.md", "三十", "六十")
    with stepped(tmp_path) as api:
        settle(api)
        assert "请求的超时是六十秒。" in current(api)
        assert set(rendered) == {"facts/facts-2.md", "_index.md"}


def test_a_damaged_page_index_doubles_nothing(tmp_path):
    with stepped(tmp_path) as api:
        api.remember_all(THREE)
        api.done(api.add("Ship it", api.add("Build it")), "It is out.")
        root = folder(api)
    pages = set(root.rglob("*.md"))
    (tmp_path / "notes.db").write_bytes(b"damaged" * 100)
    with stepped(tmp_path) as api:
        settle(api)
        assert (api.get("/events")["total"], stored(api)) == (2, 4)
    assert set(root.rglob("*.md")) == pages


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["none", "the first", "all that are linked"])
def test_without_the_page_index_links_to_namesakes_change_no_edge(tmp_path, lost):
    def edges():
        return {event["id"]: (sorted(event["depends_on"]), event["parent"]) for event in api.get("/events")["events"]}

    with stepped(tmp_path) as api:
        builds = [api.add("Build it", force=True) for _ in range(4)]
        odd = api.add("Build [all] of it, " + "and more of it, " * 10)
        for number, build in enumerate(builds * 2):
            api.add(f"Ship part {number}", build, force=True)
            api.add(f"Make part {number}", parent=build, force=True)
        api.add("Ship several", odd, *builds[:2])
        root, before = folder(api), edges()
    (tmp_path / "notes.db").unlink()
    for page in root.glob({"none": "none", "the first": "events/build-it.md"}.get(lost, "events/build-*.md")):
        page.unlink()
    with stepped(tmp_path) as api:
        settle(api)
        assert edges() == before
    assert lost != "none" or not list(root.rglob("*.refused.txt"))


def test_a_new_project_has_pages_to_type_into(api):
    save(page := folder(api) / "preferences.md", page.read_text() + "Short commits.\n")
    settle(api, 2)
    assert current(api) == ["Short commits."]


def test_the_folder_follows_by_itself(fresh):
    def eventually(check):
        deadline = time.monotonic() + 30
        while not check():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    facts = fresh.app.home.notes / "shop" / "facts.md"
    fresh.remember(THREE[0])
    eventually(lambda: facts.exists() and "Postgres" in facts.read_text())
    change(facts, "Postgres", "SQLite")
    eventually(lambda: current(fresh) == ["Invoices are kept in SQLite."])


def test_a_page_index_of_an_earlier_release_is_taken_over_and_one_that_is_lost_is_made_again(tmp_path):
    with stepped(tmp_path) as service:
        projects = [Api(service.app, service.http, name) for name in ("org", "org/facts")]
        ids = [api.remember_all(THREE)[0] for api in projects]
        roots = list(map(folder, projects))
    with closing(sqlite3.connect(tmp_path / "notes.db")) as database:
        database.executescript(
            "DROP TRIGGER page_saved; DROP TRIGGER page_dropped; DROP INDEX settings; DROP TABLE pages;"
            "DROP TABLE places; UPDATE kept SET key = replace(key, char(9), '/')"
        )
    with stepped(tmp_path) as service:
        for word, old in ("MySQL", "Postgres"), ("SQLite", "MySQL"):
            ids = [service.supersede(key, f"Invoices are kept in {word}.", "We moved") for key in ids]
            settle(service)
            for root in roots:
                text = (root / "facts.md").read_text()
                assert (text.count(word), text.count(old), text.count("三十")) == (1, 0, 1)
                assert text.index(word) < text.index("三十") or word == "SQLite"
                assert (root / "_index.md").read_text().count("[[facts]] (3)") == 1
            (tmp_path / "notes.db").unlink()
        assert service.get("/memories", superseded=False)["total"] == 6

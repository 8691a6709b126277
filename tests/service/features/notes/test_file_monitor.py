"""The running service, with its own thread and real notifications, sees what happens to files."""

import errno
import shutil
import time

import pytest
import watchfiles
from support.notes import change, current, folder, save

from treering.service.features.notes import file_monitor

pytestmark = pytest.mark.slow

MEMORY = "## Storage\nInvoices are kept in Postgres.\n"


@pytest.fixture(autouse=True)
def no_rescan(monkeypatch):
    """The rescan would hide a notification that was missed."""
    monkeypatch.setattr(file_monitor, "_RESCAN_SECONDS", 3600)


@pytest.fixture
def docs(tmp_path_factory):
    save((path := tmp_path_factory.mktemp("docs")) / "MEMORY.md", MEMORY)
    return path


def watch(api, path):
    api.ok("POST", "/watches", {"project": api.project, "path": str(path)})
    idle()


def idle():
    """Outlasts the scans that earlier changes set off, so that only a notification can cause the next one."""
    time.sleep(2)


def eventually(check):
    deadline = time.monotonic() + 30
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def learns(api, word):
    eventually(lambda: any(word in text for text in current(api)))


def test_each_save_by_renaming_is_one_edit(fresh, docs):
    watch(fresh, file := docs / "MEMORY.md")
    for word in "SQLite", "DuckDB":
        save(draft := docs / "MEMORY.md.tmp", MEMORY.replace("Postgres", word))
        file.rename(docs / "MEMORY.md~")
        draft.rename(file)
        learns(fresh, word)
        idle()
    assert (len(current(fresh)), fresh.get("/memories", project=fresh.project)["total"]) == (1, 3)


def test_a_page_that_is_half_written_is_not_taken_in(fresh):
    fresh.remember("Invoices are kept in Postgres.")
    text = (facts := folder(fresh) / "facts.md").read_text().replace("Postgres", "SQLite")
    save(facts, text[: text.index("ite.")])
    time.sleep(1.5)
    save(facts, text)
    learns(fresh, "SQLite")
    assert fresh.get("/memories", project=fresh.project)["total"] == 2


def test_a_watched_folder_may_go_and_come_back_and_gain_subfolders(fresh, docs):
    watch(fresh, docs)
    shutil.rmtree(docs)
    idle()
    (docs / "a" / "b").mkdir(parents=True)
    save(docs / "MEMORY.md", MEMORY.replace("Postgres", "SQLite"))
    learns(fresh, "SQLite")
    idle()
    save(docs / "a" / "b" / "cache.md", "## Cache\nSessions are cached in Redis.\n")
    learns(fresh, "Redis")


def test_a_deleted_notes_folder_is_written_again_and_still_watched(fresh):
    fresh.remember("Invoices are kept in Postgres.")
    facts = folder(fresh) / "facts.md"
    idle()
    shutil.rmtree(fresh.app.home.notes)
    eventually(facts.exists)
    idle()
    change(facts, "Postgres", "SQLite")
    learns(fresh, "SQLite")


def test_links_are_followed(fresh, docs, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (docs / "MEMORY.md").rename(elsewhere / "rules.md")
    (docs / "MEMORY.md").symlink_to(elsewhere / "rules.md")
    notes = folder(fresh)
    notes.symlink_to(notes.rename(elsewhere / "vault"))
    watch(fresh, docs)
    change(elsewhere / "rules.md", "Postgres", "SQLite")
    learns(fresh, "SQLite")
    idle()
    save(elsewhere / "vault" / "cache.md", "Sessions are cached in Redis.\n")
    learns(fresh, "Redis")


def test_without_inotify_watches_it_says_so_and_polls(fresh, docs, monkeypatch, caplog):
    def exhausted(*paths, force_polling, real=watchfiles.watch, **options):
        if not force_polling:
            raise OSError(errno.ENOSPC, "OS file watch limit reached")
        return real(*paths, force_polling=True, **options)

    monkeypatch.setattr(watchfiles, "watch", exhausted)
    watch(fresh, docs)
    eventually(lambda: "now polled" in caplog.text)
    time.sleep(4)
    change(docs / "MEMORY.md", "Postgres", "SQLite")
    learns(fresh, "SQLite")


def test_a_change_that_nothing_announces_is_found_by_the_rescan(fresh, docs, monkeypatch, tmp_path_factory):
    silent, real = tmp_path_factory.mktemp("silent"), watchfiles.watch
    monkeypatch.setattr(watchfiles, "watch", lambda *paths, **options: real(silent, **options))
    monkeypatch.setattr(file_monitor, "_RESCAN_SECONDS", 3)
    monkeypatch.setattr(file_monitor, "_RESCAN_SHARE", 1)
    watch(fresh, docs)
    change(docs / "MEMORY.md", "Postgres", "SQLite")
    learns(fresh, "SQLite")


def test_it_stops_promptly(fresh, docs):
    watch(fresh, docs)
    started = time.monotonic()
    fresh.app.notes.stop()
    assert time.monotonic() - started < 2

"""What the composition root must not leave out."""

import importlib
import inspect
import pkgutil
from contextlib import closing

import pytest

from treering import service
from treering.service.app import Application
from treering.service.base.home import Home

# Each of these can write files, and keeps no text of users' in them, or has another holder clear it.
NEEDS_NO_FORGET = {
    "Application": "only wires the others",
    "Erasures": "calls the holders, and deletes its own note after them",
    "FolderBackend": "the journal is rewritten in the transaction, and `purge_vectors` clears the vectors",
    "PostgresBackend": "the same",
    "SharedIndexWriter": "takes IndexWriter's place on PostgreSQL",
    "Handoffs": "cleared by HandoffEraser",
    "SessionCapture": "keeps offsets and digests",
    "CopiedTurns": "writes nothing",
    "Screens": "keeps digests",
    "Injector": "keeps ids",
    "Notices": "keeps ids",
    "ImportedSessions": "keeps ids",
    "HistoryIndex": "keeps hashes and the paths in HEAD",
    "Llm": "keeps no prompt, and deletes those that an agent keeps",
    "DailyCalls": "keeps counts, and an error without the prompt",
    "Consolidator": "keeps ids",
    "BackgroundDistiller": "only takes a lock",
    **dict.fromkeys(("ProjectNames", "Namesakes"), "keeps the names of projects and folders"),
    "Tokens": "keeps hashes and names",
    "StatusReporter": "writes nothing",
    "StoreChecks": "writes nothing of its own",
    **dict.fromkeys(("FolderSync", "PageReader", "EventEdits", "PageLayout", "WatchedPaths"), "cleared by Notes"),
}
USE_CASE_PACKAGES = ("app", "features", "planning", "recall", "memories", "store")


def use_case_classes():
    for found in pkgutil.walk_packages(service.__path__, f"{service.__name__}."):
        if found.name.split(".")[2] in USE_CASE_PACKAGES:
            for name, kind in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
                if kind.__module__ == found.name and name[0] != "_" and not getattr(kind, "_is_protocol", False):
                    yield kind


def can_write_files(kind):
    annotations = getattr(kind.__init__, "__annotations__", {}).values()
    return any(name in str(annotation) for annotation in annotations for name in ("SideFiles", "Home"))


def unregistered(classes, app):
    """The classes that are handed a place to write, or that can forget, and that `forget` would not reach."""
    registered = {type(holder) for holder in app.erasures.holders}
    suspects = {kind for kind in classes if can_write_files(kind) or hasattr(kind, "forget")}
    return {kind.__name__ for kind in suspects - registered} - NEEDS_NO_FORGET.keys()


@pytest.fixture
def app(tmp_path):
    with closing(Application(Home(tmp_path))) as opened:
        yield opened


def test_everything_that_may_hold_text_is_registered_for_forget(app):
    assert unregistered(use_case_classes(), app) == set()


def test_a_holder_that_is_left_out_or_new_is_noticed(app):
    class Cache:
        def __init__(self, home: Home):
            self.home = home

    left_out = app.erasures.holders.pop()
    assert unregistered([*use_case_classes(), Cache], app) == {type(left_out).__name__, "Cache"}


def test_forget_calls_every_holder_without_any_route(app):
    class Holder:
        def forget(self, nodes):
            forgotten.extend(node.text for node in nodes)

    forgotten = []
    app.erasures.holders.append(Holder())
    with app.store.transaction("remember") as tx:
        memory = tx.memory(None, project="shop", text="The door code is 4711")
    app.forgetter.forget_memory(memory.id)
    assert forgotten == ["The door code is 4711"]

"""Writes to different projects run beside each other, on one node and on two, and all others take turns."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.processes import wait_until
from support.sql import rows

from treering.errors import StorageError
from treering.graph import rules
from treering.graph.state import State
from treering.graph.write_scope import in_project_of, in_projects
from treering.service.features.admin.record_checks import _answers
from treering.service.store.postgres_store import PostgresStore
from treering.service.store.store import StoreBusy

WAITING = (
    "SELECT FROM pg_locks JOIN pg_database ON oid = database WHERE datname = current_database() AND NOT granted "
    "AND locktype = 'advisory'"
)


@pytest.fixture
def nodes(database_url):
    with closing(PostgresStore(database_url)) as one, closing(PostgresStore(database_url)) as other:
        yield one, other


def add(tx, project, text):
    """Writes what moves the rows that projects share: the counts, the reaches and the order of nodes and edges."""
    event = tx.event(None, project=project, title=text)
    memory = tx.memory(None, project=project, text="The same words", paths=["web"], author="Ada", thread="t")
    tx.link("about", memory.id, event.id)
    assert tx.whole.size("events", project) == len(tx.whole.events_in(project))
    assert ("web",) in [reach.paths for reach in tx.whole.reaches()]
    return memory.id


def write(store, project, text, declared=None):
    with in_projects(*[project] if declared is None else declared), store.transaction("add") as tx:
        return add(tx, project, text)


def titles(store):
    store.catch_up()
    return [event.title for event in store.state.events_in(None)]


def test_an_open_write_holds_up_only_its_own_project(nodes, database_url):
    one, other = nodes
    with ThreadPoolExecutor() as pool:
        with in_projects("a"), one.transaction("add") as tx:
            add(tx, "a", "Open")
            same = [pool.submit(write, node, "a", "Same project") for node in nodes]
            wait_until(lambda: rows(database_url, WAITING))
            for node in nodes:
                pool.submit(write, node, "b", "Other project").result(60)
            assert not any(write.done() for write in same)
            assert titles(other) == ["Other project"] * 2
            add(tx, "a", "Open")
        for done in same:
            done.result(60)
    truth = State()
    for record in other.records_since((other.position.store_id, 0)) if titles(other) == titles(one) else ():
        for op in record["ops"]:
            truth.apply(op)
    assert titles(one) == [title for title in ("Other project", "Open", "Same project") for _ in range(2)]
    for node in nodes:
        assert list(_answers(node.state, truth)) == list(_answers(truth, truth))


@pytest.mark.parametrize(("project", "declared"), [("b", []), ("global", None), ("b", ["b", "a"])])
def test_a_wider_write_waits_for_an_open_one(nodes, database_url, project, declared):
    one, other = nodes
    with ThreadPoolExecutor() as pool:
        with in_projects("a"), one.transaction("add") as tx:
            add(tx, "a", "Open")
            wider = pool.submit(write, other, project, "Wider", declared)
            wait_until(lambda: rows(database_url, WAITING))
            assert not wider.done()
        wider.result(60)
    assert titles(one) == ["Open", "Wider"]


def test_a_name_locks_its_own_project_and_bookkeeping_gives_way(nodes, database_url):
    def keep_books():
        with other.transaction("hit", wait=False):
            pass

    def edit():
        with in_project_of(memory, "b", "memory"), other.transaction("edit") as tx:
            return tx.reader.memory(memory).text

    one, other = nodes
    memory = write(other, "a", "First")
    with ThreadPoolExecutor() as pool:
        with in_projects("a"), one.transaction("import") as tx:
            tx.memory(memory, text="Changed")
            with pytest.raises(StoreBusy):
                pool.submit(keep_books).result(60)
            seen = pool.submit(edit)
            wait_until(lambda: rows(database_url, WAITING))
        assert seen.result(60) == "Changed"


def test_a_write_reaches_beyond_its_projects_only_if_nobody_comes_between(nodes):
    def supersede(store, project, meanwhile=lambda: None):
        with in_projects(project), store.transaction("supersede") as tx:
            old, new = tx.reader.memory(shared), tx.memory(None, project=project, text="Newer")
            assert tx.reader.is_current(shared)
            meanwhile()
            rules.supersede(tx, old, new, "a reason")
            return new.id

    one, other = nodes
    shared, won = write(one, "global", "First"), []
    with ThreadPoolExecutor() as pool:
        with in_projects("c"), one.transaction("edit") as tx:
            tx.memory(shared, tags=["held"])
            with pytest.raises(StorageError, match="Nothing was stored"):
                pool.submit(supersede, other, "b").result(60)
        with pytest.raises(StorageError, match="Nothing was stored"):
            supersede(one, "a", lambda: won.append(pool.submit(supersede, other, "b").result(60)))
    one.catch_up()
    assert (one.state.sources("supersedes", shared), one.state.memories_in("a")) == (won, [])

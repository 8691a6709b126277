"""The walks in memory, which answer for a past state, against Kùzu's."""

import random
from contextlib import closing
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from treering.graph import traverse
from treering.graph.commits import SOURCE
from treering.graph.erasure import erase
from treering.graph.file_history import across_renames, file_key
from treering.graph.point_in_time import state_at
from treering.graph.selection import moment_of
from treering.graph.sql_lists import LATEST
from treering.graph.state import IndexedState, InMemoryWalks
from treering.service.store.store import Store

EDGES = st.lists(
    st.tuples(st.sampled_from(["depends_on", "part_of"]), st.integers(0, 7), st.integers(0, 7)), max_size=16
)


@settings(max_examples=8)
@given(EDGES)
def test_walks_in_memory_equal_those_of_kuzu(tmp_path_factory, edges):
    folder = tmp_path_factory.mktemp("walks")
    with closing(Store(folder / "journal.jsonl", folder / "kuzu")) as store:
        with store.transaction("add") as tx:
            events = [tx.event(None, project="shop", status="todo" if n % 3 else "done").id for n in range(8)]
            versions = [tx.memory(None, project="shop").id for _ in range(4)]
            for relation, source, target in edges:
                if source != target:
                    tx.link(relation, events[source], events[target])
            for new, old in (1, 0), (2, 1), (2, 3):
                tx.link("supersedes", versions[new], versions[old])
        in_memory = InMemoryWalks(store.state)
        for walk, starts in ("upstream", events), ("downstream", events), ("older", versions), ("newer", versions):
            for start in starts:
                assert list(getattr(in_memory, walk)(start).items()) == list(getattr(store.graph, walk)(start).items())
        for relation in "depends_on", "part_of":
            assert sorted(in_memory.open_edges(relation)) == sorted(store.graph.open_edges(relation))


START = datetime(2026, 1, 1, tzinfo=UTC)
PATHS = [f"src/{name}.py" for name in ("a", "b", "c", "退款")]


def commit(tx, day, files, project="shop", **fields):
    at = START + timedelta(days=day)
    return tx.memory(None, project=project, source=SOURCE, ref=f"{day:040x}", created_at=at, files=files, **fields).id


def test_kuzu_and_the_tables_walk_a_files_history_as_plain_python_does(tmp_path):
    rng, ids = random.Random(1), []

    def compare(store):
        store.graph.flush()
        store.graph._state = WithoutWalks(store.state)
        for asked in (("shop", path, since, LATEST) for path in PATHS for since in (0, moment_of(START) + 10**12)):
            expected = IndexedState.file_history(store.state, *asked)
            assert store.graph.file_history(*asked) == store.state.file_history(*asked) == expected
        store.graph._state = store.tables.committed
        return expected

    class WithoutWalks:
        """So that it is Kùzu which answers."""

        def __init__(self, state):
            self.memory = state.memory

    with closing(Store(tmp_path / "journal.jsonl", tmp_path / "kuzu")) as store:
        for count in 150, 4:  # by COPY, and then row by row
            with store.transaction("history") as tx:
                for _ in range(count):
                    files = rng.sample(PATHS, rng.randint(0, 3))
                    ids.append(commit(tx, len(ids) // 2, files, rng.choice(["shop", "shop", "blog"])))
            compare(store)
        with store.transaction("history") as tx:
            for at in range(0, 150, 3):
                tx.link("supersedes", ids[at + 1], ids[at], at=tx.at)
        for retracted, some in (True, ids[100:]), (False, ids[130:]):
            with store.transaction("history") as tx:
                for key in some:
                    tx.memory(key, retracted=retracted)
                tx.unlink("supersedes", ids[97], ids[96])
                tx.memory(ids[-1], project="shop")
            assert all(compare(store))
    with closing(Store(tmp_path / "journal.jsonl", tmp_path / "kuzu")) as store:
        assert not store.notices
        compare(store)
        with store.transaction("history") as tx:
            secret = commit(tx, 99, ["secret.py", *PATHS])
        compare(store)
        with store.transaction("forget") as tx:
            erase(tx, tx.reader.memory(secret))
        store.graph.flush()
        assert secret not in store.graph.file_history("shop", PATHS[0], 0, LATEST).commits
        store.graph.flush()
        store.graph._opener.join()
        compare(store)
        assert [file_key("secret.py")] not in store.graph._read("MATCH (f:File) RETURN f.id")


def test_a_path_that_was_used_again_has_a_history_of_its_own(tmp_path):
    with closing(Store(tmp_path / "journal.jsonl", tmp_path / "kuzu")) as store:
        with store.transaction("history") as tx:
            first = commit(tx, 1, ["a.py", "b.py"])
            moved = commit(tx, 2, ["c.py"], tags=["renames:a.py => c.py"])
            again = commit(tx, 3, ["a.py"])
        assert across_renames(store.state, "shop", "c.py") == ([moved, first], [], {"c.py": 1.5, "b.py": 0.5})
        assert across_renames(store.state, "shop", "a.py").commits == [again]


def test_a_shortest_path_is_found_through_a_cycle():
    graph = {"a": "bc", "b": "ad", "c": "e", "d": "e", "e": "a", "f": ""}
    assert traverse.shortest_path("a", "e", graph.get) == ["a", "c", "e"]
    assert traverse.shortest_path("a", "a", graph.get) == ["a"]
    assert traverse.shortest_path("a", "f", graph.get) == []
    assert traverse.reachable("db", graph.get) == ["d", "b", "e", "a", "c"]


def test_a_creation_date_that_a_sync_moved_earlier_does_not_break_the_past():
    def put(**fields):
        return {
            "at": "2026-03-09T00:00:00Z",
            "action": "sync",
            "ops": [{"op": "put", "type": "event", "id": "e1", "set": fields}],
        }

    history = [put(project="shop", created_at="2026-03-05T00:00:00Z"), put(created_at="2026-03-01T00:00:00Z")]
    assert state_at(history, datetime(2026, 3, 3, tzinfo=UTC)).events == {}
    assert state_at(history, datetime(2026, 3, 6, tzinfo=UTC)).events["e1"].created_at.day == 1

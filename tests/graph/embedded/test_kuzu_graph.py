"""The sequences of writes after which Kùzu's checkpoint lost edges or crashed, when edges were deleted from it."""

from contextlib import closing

from treering.service.store.store import Store


def opened(folder):
    return closing(Store(folder / "journal.jsonl", folder / "kuzu"))


def add_events(store, count):
    """So many are copied in bulk, which ends with a checkpoint."""
    with store.transaction("add") as tx:
        events = [tx.event(None, project="shop").id for _ in range(count)]
    store.graph.flush()
    return events


def change(store, how, *edges):
    with store.transaction("change") as tx:
        for edge in edges:
            getattr(tx, how)("depends_on", *edge)
    store.graph.flush()


def test_removing_an_edge_keeps_those_of_distant_events(tmp_path):
    with opened(tmp_path) as store:
        first, second, *_, third, last = add_events(store, 1100)
        change(store, "link", (second, first), (last, third))
    with opened(tmp_path) as store:
        change(store, "unlink", (second, first))
    with opened(tmp_path) as store:
        assert store.notices == [] and store.graph.pairs("depends_on") == {(last, third)}
        assert (store.graph.upstream(last), store.graph.downstream(third)) == ({third: 1}, {last: 1})


def test_the_graph_closes_after_an_edge_came_and_went_between_two_checkpoints(tmp_path):
    with opened(tmp_path) as store:
        a, b, c, d = add_events(store, 4)
        change(store, "link", (b, a))
        add_events(store, 100)
        change(store, "link", (d, c))
        change(store, "unlink", (d, c))
        add_events(store, 100)
        change(store, "link", (c, b))
    with opened(tmp_path) as store:
        assert store.notices == [] and store.graph.pairs("depends_on") == {(b, a), (c, b)}

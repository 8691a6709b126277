"""The LangGraph store, in a real graph and beside LangGraph's own store."""

import asyncio

import pytest
from support.in_process import client_of

from treering.errors import InvalidInput

ITEMS = [
    (("users", "mei"), "food", {"text": "Likes spicy noodles", "stars": 5, "seen": {"at": [1, 2.5, None]}}),
    (("users", "mei"), "trips/#1 计划", {"text": "  Flies to Lisbon\r\nin May <b>\x00", "stars": 2}),
    (("users", "meilin"), "food", {"text": "Allergic to peanuts", "stars": 4}),
    (("users", "Mei", "a/b 项目"), "", {"stars": 0}),
    (("teams",), "food", {"text": "Likes spicy noodles", "stars": 5, "seen": {"at": [1, 2.5, None]}}),
]


@pytest.fixture
def store(api):
    from treering.integrations.langgraph import TreeringStore  # slow to import, so not when the tests are collected

    with client_of(api) as client:
        yield TreeringStore(client)


def filled(store):
    for item in ITEMS:
        store.put(*item)
    return store


def plain(items):
    return [(item.namespace, item.key, item.value) for item in items]


def test_it_answers_as_langgraphs_own_store_does(store):
    from langgraph.store.memory import InMemoryStore

    def answers(store):
        yield plain(store.get(namespace, key) for namespace, key, _ in ITEMS if store.get(namespace, key))
        for prefix in (), ("users",), ("users", "mei"), ("nobody",):
            for conditions in None, {"stars": {"$gte": 4}}, {"seen": {"at": [1, 2.5, None]}}:
                yield sorted(plain(store.search(prefix, filter=conditions)), key=str)
        yield len(store.search((), limit=3, offset=3))
        for options in {}, {"max_depth": 1}, {"prefix": ("users", "*"), "limit": 2}, {"suffix": ("mei",)}:
            yield store.list_namespaces(**options)

    both = filled(store), filled(InMemoryStore())
    assert list(answers(both[0])) == list(answers(both[1]))
    for each in both:
        each.put(("users", "mei"), "food", {"text": "Now avoids spicy noodles", "stars": 1})
        each.put(*ITEMS[0])
        each.put(("teams",), "food", {"text": "Orders pizza", "stars": 3})
        each.put(("users", "meilin"), "drink", {"text": "Tea", "stars": 4})
        each.delete(("users", "meilin"), "food")
        each.delete(("users", "meilin"), "missing")
    assert list(answers(both[0])) == list(answers(both[1]))


def test_a_query_finds_current_values_in_its_namespace_and_deleting_erases_every_version(store, api):
    api.remember("Spicy noodles are served on Fridays", tags=["langgraph"])
    filled(store).put(("users", "mei"), "food", {"text": "Prefers mild noodles", "stars": 1})
    found = store.search(("users", "mei"), query="spicy noodles")
    assert (found[0].value["text"], {item.namespace for item in found}) == ("Prefers mild noodles", {("users", "mei")})
    assert plain(store.search((), query="spicy noodles", filter={"stars": 5})) == [ITEMS[4]]

    store.delete(("users", "mei"), "food")
    assert api.get("/memories", project=api.project, ref="langgraph/users/mei/food")["total"] == 0
    assert plain([store.get(("teams",), "food")]) == [ITEMS[4]]


def test_secrets_are_redacted_and_what_cannot_be_stored_is_refused(store):
    secret = "ghp_" + "a1B2c3" * 6
    store.put(("n",), "k", {"note": f"uses {secret}"})
    assert secret not in store.get(("n",), "k").value["note"]
    for key, value, cause in [
        ("k", {"at": object()}, "is not JSON"),
        ("k", {"note": "<private>left open"}, "not valid JSON without it"),
        (secret, {}, "looks like a secret"),
        ("k" * 500, {}, "over 500 characters"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            store.put(("n",), key, value)
    assert store.get(("n",), "k").value["note"].startswith("uses")


@pytest.mark.slow
def test_one_run_of_a_graph_leaves_a_memory_for_the_next_and_for_packs(store, api):
    from langgraph.graph import START, StateGraph

    async def node(state, runtime):
        known = await runtime.store.asearch(("notes",), query=state["said"])
        await runtime.store.aput(("notes",), state["key"], {"text": state["said"]})
        return {"known": [item.value["text"] for item in known]}

    graph = StateGraph(dict).add_node(node).add_edge(START, "node").compile(store=store)
    assert asyncio.run(graph.ainvoke({"key": "1", "said": "Invoices are sent monthly"})) == {"known": []}
    second = asyncio.run(graph.ainvoke({"key": "2", "said": "When are invoices sent?"}))
    assert second == {"known": ["Invoices are sent monthly"]}
    assert "Invoices are sent monthly" in api.recall("Are invoices sent monthly?")["text"]

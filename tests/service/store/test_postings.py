"""Cached postings follow the tables, and the keyword candidates are those with most of a query's weight."""

import random
from contextlib import closing
from unittest.mock import patch

import pytest

from treering.embeddings.bm25 import term_hash
from treering.service.store import postings, search_index
from treering.service.store.documents import EVERYONE, Partition
from treering.service.store.index_writer import IndexWriter
from treering.service.store.postings import PostingsCache
from treering.service.store.store import Store

SHOP = frozenset({Partition("shop", EVERYONE).code})


@pytest.fixture
def opened(tmp_path):
    with closing(Store(tmp_path / "journal.jsonl", tmp_path / "kuzu")) as store, closing(IndexWriter(store)) as writer:
        yield store, writer.index


def remember(store, texts):
    with store.transaction("import") as tx:
        return [tx.memory(None, project="shop", text=text).id for text in texts]


@pytest.mark.parametrize("most", [10_000, 100])
def test_postings_follow_new_texts_and_only_the_latest_are_read_again(opened, most, monkeypatch):
    monkeypatch.setattr(postings, "MOST_POSTINGS", most)
    (store, index), cache, term = opened, PostingsCache(), term_hash("zebra")
    tables, long = index.tables, "A plain sentence. " * 60 + "zebra"
    for count in 3, 200, 1, 90, 1:
        remember(store, [(f"zebra {n}", long, "horse")[n % 3] for n in range(count)])
        total = sum(size.passages for size in tables.sizes["shop"].values())
        with patch.object(tables, "holding", wraps=tables.holding) as spy:
            found = cache.get(tables, SHOP, total, term)
            assert cache.get(tables, SHOP, total, term) is found
        every = sorted(tables.holding([term], SHOP, 10_000))
        assert (found.passages().tolist(), found.frequency) == (every[-most:], len(every))
        assert count > 1 or [call.args[2] for call in spy.call_args_list] == [64]


def test_the_best_of_many_passages_with_common_terms_is_a_candidate(opened, monkeypatch):
    monkeypatch.setattr(search_index, "WHOLE_PASSAGES", 5)
    (store, index), draw, words = opened, random.Random(1), ["red", "green", "blue", "pink", "grey", "teal"]
    (best,) = remember(store, ["green blue pink grey"])
    remember(store, [" ".join(draw.sample(words[1:], 2)) for _ in range(300)] + ["red"] * 20)
    found = index.scope("shop", "project").by_terms([*words[:5], "absent"], 3)
    assert found[0] == index.tables.numbers([best])[0]

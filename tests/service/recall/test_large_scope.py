"""A scope that is ranked on candidates gives what it would give whole, and shows nothing that is hidden."""

import random
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from support.api import section
from support.team_server import holder, team_server

from treering.service.recall import large_scope
from treering.service.store import search_index, shortlist

WORDS = [a + b + c for a in "bdgkmp" for b in ("ar", "ol", "un", "ix") for c in ("ta", "vo", "ku", "zem")]


@contextmanager
def as_if_large(sample=8):
    with (
        patch.object(search_index, "WHOLE_PASSAGES", 5),
        patch.object(shortlist, "SAMPLE", sample),
        patch.object(large_scope, "CANDIDATES", 8),
    ):
        yield


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    draw = random.Random(1)
    with team_server(tmp_path_factory.mktemp("large")) as api:
        with api.app.store.transaction("import") as tx:
            noise = [tx.memory(None, project="shop", text=" ".join(draw.sample(WORDS, 6))).id for _ in range(500)]
        api.app.backend.indexer.index_now(noise)
        yield api


def both_ways(ask):
    whole = ask()
    with as_if_large():
        assert ask() == whole
    return whole


def test_the_best_hit_is_found_by_rare_and_by_common_terms(owner):
    rare, common = owner.remember_all(["Invoices are rendered to PDF at night", " ".join(WORDS[:3])])
    assert both_ways(lambda: owner.search("when are invoices rendered")[0]) == rare
    assert both_ways(lambda: owner.search(" ".join(WORDS[:3]), without="vector")[0]) == common
    assert both_ways(lambda: owner.search("invoices", without=["vector", "keyword"], limit=2)) == [common, rare]


def test_the_statistics_are_those_of_the_whole_scope(owner):
    def scores():
        return [hit["score"] for hit in owner.get("/search", q=" ".join(WORDS[5:9]), project="shop", limit=3)["hits"]]

    whole = scores()
    with as_if_large(sample=250):
        assert scores() == pytest.approx(whole, rel=0.15)


def test_neighbours_that_share_no_word_with_the_query_are_ranked(owner):
    _, answer = owner.remember_all(["Which queue carries refunds?", "Kafka, since May"], thread="chat", author="Zelda")
    linked = owner.remember("Keys expire hourly")
    owner.remember("The vault seals itself on restart", links=[linked])
    old = owner.remember("Thumbnails come from ImageMagick")
    new = owner.supersede(old, "We switched over, libvips now", "speed")
    basis = owner.add("Choose a ledger")
    outcome = owner.done(basis, "TigerBeetle")
    task = owner.add("Write payout reports", basis)
    assert both_ways(lambda: answer in owner.search("queue for refunds", without="vector"))
    assert both_ways(lambda: linked in owner.search("vault seals on restart", limit=3))
    assert both_ways(lambda: owner.search("thumbnails imagemagick")[0]) == new
    assert both_ways(lambda: section(owner.recall(task), "decisions")) == [outcome]
    assert both_ways(lambda: answer in owner.search("What did Zelda say?", limit=3))


def test_what_is_named_by_date_or_file_is_ranked(owner):
    dated = owner.remember("Lunch was late", created_at="2021-03-04T10:00:00Z")
    filed = owner.remember("Never cache here", files=["src/tax.py"])
    assert both_ways(lambda: owner.search("What happened on 4 March 2021?")[0]) == dated
    assert both_ways(lambda: section(owner.recall("rounding", file="src/tax.py"), "related")[:1]) == [filed]


def test_nothing_hidden_is_a_candidate(owner):
    ada, bob = holder(owner, "ada", "shop"), holder(owner, "bob", "shop")
    shared = bob.remember("The zebra importer runs nightly", created_at="2020-01-01T00:00:00Z")
    personal = ada.remember("The zebra importer crashes on leap years", personal=True, links=[shared])
    on_branch = bob.remember("The zebra importer is being rewritten", branch="rewrite")
    elsewhere = owner.remember("The zebra importer has a twin", project="blog")
    zebras = {shared, personal, on_branch, elsewhere}
    assert both_ways(lambda: zebras & {*bob.search("zebra importer", scope="all", branch="main")}) == {shared}
    assert both_ways(lambda: zebras & {*ada.search("zebra importer")}) == zebras - {elsewhere}
    with as_if_large():
        assert section(ada.recall("zebra importer", as_of="2020-06-01"), "related") == [shared]


def test_a_new_memory_is_linked_to_the_one_that_it_contradicts(owner):
    with as_if_large():
        old, new = owner.remember("The gateway timeout is 30 s"), owner.remember("The gateway timeout is 60 s")
    assert owner.app.store.state.conflicts(new) == [old]

"""Reads run beside each other and beside a write, and see only whole, committed writes."""

import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.api import running
from support.fuzz import SCALE

from treering.errors import Conflict
from treering.graph.embedded import journal
from treering.service.schemas.recall import RecallQuery
from treering.service.store.locks import ReadWriteLock

TOPIC = "the invoice queue retries"
_DEADLOCK_SECONDS = 60
_WRITES = max(1, round(8 * SCALE))  # by each writer


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("concurrency")) as api:
        yield api


@pytest.fixture
def api(service, request):
    service.project = request.node.name
    return service


@pytest.fixture
def start():
    """Calls a function on another thread, and returns what waits for its result."""
    pool = ThreadPoolExecutor(12)

    def started(function, *arguments):
        future = pool.submit(function, *arguments)
        return lambda: future.result(_DEADLOCK_SECONDS)

    yield started
    pool.shutdown(wait=False)


def everyday_reads(api):
    """Returns the ids that a recall, a hook and a list show."""
    hook = api.post("/injections", project=api.project, session=str(random.random()), prompt=TOPIC)
    listed = api.get("/memories", project=api.project)["memories"]
    return [{item["id"] for item in api.recall(TOPIC)["items"]}, set(hook["items"]), {each["id"] for each in listed}]


def rule(tx, api, text):
    return tx.memory(None, project=api.project, text=f"{TOPIC} {text}", priority="P0").id


@contextmanager
def stopped_in_fsync(monkeypatch, start, write):
    """Runs a write up to its fsync, and lets it end after the block."""
    reached, go_on, sync, writer = threading.Event(), threading.Event(), journal._sync, []

    def slow_sync(fd):
        if threading.get_ident() in writer:
            reached.set()
            go_on.wait()
        sync(fd)

    monkeypatch.setattr(journal, "_sync", slow_sync)
    result = start(lambda: (writer.append(threading.get_ident()), write(), writer.clear()))
    try:
        assert reached.wait(_DEADLOCK_SECONDS)
        yield
    finally:
        go_on.set()
    result()


def test_reads_end_while_another_is_open_even_if_a_write_waits_for_that(api, start):
    old, store = api.remember(f"{TOPIC} three times", priority="P0"), api.app.store
    with store.read() as reader:
        assert start(everyday_reads, api)() == [{old}] * 3
        written = start(lambda: api.remember(f"{TOPIC} with a pause", priority="P0"))
        while not store._lock._writers.locked():
            threading.Event().wait(0.005)
        assert start(everyday_reads, api)() == [{old}] * 3
        assert [memory.id for memory in reader.memories_in(api.project)] == [old]
    new = written()
    assert everyday_reads(api) == [{old, new}] * 3


def test_reads_end_beside_an_open_transaction_and_see_nothing_of_it(api, start):
    old = api.remember(f"{TOPIC} three times", priority="P0")
    with api.app.store.transaction("remember") as tx:
        new = rule(tx, api, "with a pause")
        assert start(everyday_reads, api)() == [{old}] * 3
    assert everyday_reads(api) == [{old, new}] * 3


def test_reads_end_while_a_write_waits_for_the_disk(api, start, monkeypatch):
    old = api.remember(f"{TOPIC} three times", priority="P0")

    def supersede():
        with api.app.store.transaction("supersede") as tx:
            tx.link("supersedes", rule(tx, api, "five times"), old, at=tx.at)

    with stopped_in_fsync(monkeypatch, start, supersede):
        assert start(everyday_reads, api)() == [{old}] * 3
    assert old not in everyday_reads(api)[0] != set()


def test_a_writer_gets_the_lock_although_reads_always_overlap(start):
    lock, written = ReadWriteLock(), threading.Event()
    entries = threading.Semaphore(0)

    def read_until_the_next_one_does():
        while not written.is_set():
            with lock.shared():
                entries.release()
                written.wait(0.08)

    def write():
        with lock:
            written.set()
            return dict(lock._readers)

    readers = [(start(read_until_the_next_one_does), entries.acquire(), written.wait(0.02))[0] for _ in range(4)]
    assert start(write)() == {}
    for ended in readers:
        ended()


def test_each_of_many_readers_sees_one_committed_state(api, start):
    """Each write replaces two facts by two with the next number, and a third of the writes are refused."""
    store, done = api.app.store, threading.Event()

    def replace_both(rng):
        with store.transaction(rng.choice(["remember", "import"])) as tx:
            stored, refused = tx.reader.memories_in(api.project), rng.random() < 1 / 3
            for side in "left", "right":
                text = f"{TOPIC} on the {side} {'refused' if refused else len(stored) // 2}"
                new = tx.memory(None, project=api.project, text=text, ref=side)
                for old in [memory for memory in stored if memory.ref == side][-1:]:
                    tx.link("supersedes", new.id, old.id, at=tx.at)
            if refused:
                raise Conflict("Refused.")

    def write(seed):
        rng, count = random.Random(seed), 0
        while count < _WRITES:
            try:
                replace_both(rng)
                count += 1
            except Conflict:
                continue

    def read():
        with store.read() as reader:
            stored = reader.memories_in(api.project)
            current = [memory for memory in stored if reader.is_current(memory.id)]
            assert [memory.text.split()[-1] for memory in current] == [str(len(stored) // 2 - 1)] * 2
            assert [len(reader.walks.older(memory.id)) for memory in current] == [len(stored) // 2 - 1] * 2
            assert set(api.app.backend.index.scope(api.project, "project").index.slots) == {m.id for m in stored}

    def recall():
        pack = api.app.retriever.recall(RecallQuery(task=TOPIC, project=api.project))
        with store.read() as reader:
            assert len({reader.memory(item.id).text.split()[-1] for item in pack.items}) == 1
        assert "refused" not in pack.text

    def repeat(check):
        while not done.is_set():
            check()

    write(0)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        readers = [start(repeat, check) for check in (read, read, recall, recall)]
        for ended in [start(write, seed) for seed in (1, 2)]:
            ended()
    finally:
        done.set()
        sys.setswitchinterval(interval)
    for ended in readers:
        ended()
    assert len(store.state.memories_in(api.project)) == 2 * 3 * _WRITES

"""The service and a plain model are given the same requests, and must agree, across restarts and rebuilds."""

import copy
import itertools
import shutil
from collections import Counter
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from support.api import running, section
from support.reference_model import Model, Refused

PICK = st.integers(0, 11)
AGENT = st.sampled_from(["ann", "bo"])
NEW = "not named yet"
# Every run would have to be replayed many times over to shrink it, restarts and all.
SETTINGS = settings(
    max_examples=9,
    stateful_step_count=40,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)

ACTIONS = []


def action(**strategies):
    """In place of `rule`, of which Hypothesis leaves most out of each run: here the faults lie in their mixture."""

    def register(method):
        ACTIONS.append(st.tuples(st.just(method.__name__), st.fixed_dictionaries(strategies)))
        return method

    return register


class Service(ExitStack):
    """Restarts in turn with nothing lost, and without each index."""

    def __init__(self, folder, **options):
        super().__init__()
        self.folder, self.options = folder, options
        self.losses = itertools.cycle([None] if options else [None, "kuzu", "lance"])
        self.numbers = itertools.count()
        self.seen = Counter()
        self.api = self.enter_context(running(folder, **options))

    def restart(self):
        self.close()
        if lost := next(self.losses):
            shutil.rmtree(self.folder / lost)
        self.api = self.enter_context(running(self.folder, **self.options))
        notices = self.api.get("/status")["notices"]
        assert ["rebuilt" in notice for notice in notices] == [True] * bool(lost), notices
        self.seen["restart"] += 1


class Machine(RuleBasedStateMachine):
    def __init__(self, service):
        super().__init__()
        self.service, self.model = service, Model()
        self.project = f"run-{next(service.numbers)}"
        self.steps = 0

    def text(self):
        letters = str(next(self.service.numbers)).translate(str.maketrans("0123456789", "bcfghjkmnp"))
        return f"zq{letters}x 的 queue"

    def get(self, path, **query):
        return self.service.api.get(path, project=self.project, **query)

    def event(self, pick):
        return list(self.model.events)[pick % len(self.model.events)]

    def memory(self, pick, wanted=lambda memory: True):
        names = [name for name, memory in self.model.memories.items() if wanted(memory) and not memory.forgotten]
        return names[pick % len(names)] if names else None

    def both(self, action, request, arguments, guess=NEW, made=lambda reply: reply["id"]):
        """`arguments` gives those of the model's `action`, from the ids that the service made."""
        method, path, body = request
        try:
            getattr(copy.deepcopy(self.model), action)(*arguments(guess))
        except Refused:
            self.service.api.refused(409, method, path, body)
            self.service.seen[f"{action} refused"] += 1
        else:
            getattr(self.model, action)(*arguments(made(self.service.api.ok(method, path, body))))
            self.service.seen[action] += 1

    @initialize(picks=st.tuples(PICK, PICK))
    def begin(self, picks):
        self.add([], None)
        for pick in picks:
            self.add([pick], None)
            self.remember()
        self.done(0, None)

    @action(picks=st.lists(PICK, max_size=2), under=st.none() | PICK)
    def add(self, picks, under):
        needs, parent = [self.event(pick) for pick in picks], None if under is None else self.event(under)
        body = {"project": self.project, "title": self.text(), "depends_on": needs, "parent": parent, "force": True}
        self.both("add", ("POST", "/events", body), lambda new: (new, needs, parent))

    @action(one=PICK, other=PICK)
    def depend(self, one, other):
        pair = self.event(one), self.event(other)
        self.both("depend", ("PUT", "/events/{}/dependencies/{}".format(*pair), None), lambda _: pair)

    @action(pick=PICK)
    def undepend(self, pick):
        events = self.model.events
        if pairs := [(name, other) for name in events for other in events if other in events[name].needs]:
            pair = pairs[pick % len(pairs)]
            self.both("undepend", ("DELETE", "/events/{}/dependencies/{}".format(*pair), None), lambda _: pair)

    @action(pick=PICK, agents=st.lists(AGENT, min_size=1, max_size=2))
    def claim(self, pick, agents):
        name = self.event(pick)
        for agent in agents:
            self.both("claim", ("POST", f"/events/{name}/claim", {"agent": agent}), lambda _, a=agent: (name, a))

    @action(pick=PICK, agent=st.none() | AGENT)
    def done(self, pick, agent):
        name, text = self.event(pick), self.text()
        request = "POST", f"/events/{name}/done", {"outcome": text, "agent": agent}
        self.both("done", request, lambda new: (name, agent, new, text), made=lambda reply: reply["outcome_id"])

    @action(pick=PICK, agent=st.none() | AGENT)
    def abandon(self, pick, agent):
        name = self.event(pick)
        request = "POST", f"/events/{name}/abandon", {"reason": "Not worth it", "agent": agent}
        self.both("abandon", request, lambda _: (name, agent))

    @action(pick=PICK)
    def reopen(self, pick):
        name = self.event(pick)
        self.both("reopen", ("POST", f"/events/{name}/reopen", None), lambda _: (name,))

    @action(pick=PICK, count=st.integers(1, 2))
    def split(self, pick, count):
        name = self.event(pick)
        request = "POST", f"/events/{name}/split", {"into": [self.text() for _ in range(count)]}
        self.both("split", request, lambda new: (name, new), [NEW], lambda reply: reply["parts"][-count:])

    @action()
    def remember(self):
        text = self.text()
        self.both("remember", ("POST", "/memories", {"project": self.project, "text": text}), lambda new: (new, text))

    @action(pick=PICK)
    def supersede(self, pick):
        if old := self.memory(pick, lambda memory: not memory.withdrawn):
            text = self.text()
            request = "POST", f"/memories/{old}/supersede", {"text": text, "reason": "Newer"}
            self.both("supersede", request, lambda new: (old, new, text))

    @action(one=PICK, other=PICK)
    def replace(self, one, other):
        old, new = (self.memory(pick, lambda memory: not memory.event) for pick in (one, other))
        if old:
            request = "POST", f"/memories/{old}/supersede", {"by": new, "reason": "Better"}
            self.both("replace", request, lambda _: (old, new))

    @action(pick=PICK)
    def forget(self, pick):
        if name := self.memory(pick):
            self.both("forget", ("DELETE", f"/memories/{name}", None), lambda _: (name,))

    @action(pick=PICK)
    def recall(self, pick):
        self.check_pack(self.event(pick))

    @rule(step=st.one_of(ACTIONS))
    def act(self, step):
        name, arguments = step
        getattr(self, name)(**arguments)
        self.steps += 1
        if self.steps == 25:
            self.service.restart()
            self.check_answers()

    @invariant()
    def agrees(self):
        model = self.model
        events = {event["id"]: event for event in self.get("/events", limit=1000)["events"]}
        assert events.keys() == model.events.keys()
        for name, event in model.events.items():
            found = events[name]
            assert (found["status"], found["parent"], found["ready"]) == (event.status, event.parent, model.ready(name))
            assert (set(found["depends_on"]), set(found["blocked_by"])) == (event.needs, model.blockers(name))
            assert not event.open or found["agent"] == event.agent
            assert not event.outcome or found["outcome_id"] == model.newest(event.outcome)
        memories = {memory["id"]: memory for memory in self.get("/memories", limit=1000)["memories"]}
        # The reasons for abandoning, the outcomes of split events and replaced outcomes' rejections are the service's.
        memories = {name: m for name, m in memories.items() if m["role"] != "rejected"}
        told = {name: (m["text"], m["current"]) for name, m in memories.items() if m["text"].startswith("zq")}
        assert told == {name: (m.text, m.current) for name, m in model.memories.items() if not m.forgotten}

    def teardown(self):
        if self.model.events:
            self.check_answers()

    def check_answers(self):
        model = self.model
        for name in sorted(model.events, key=lambda name: len(model.upstream(name)))[-4:]:
            self.check_pack(name)
        chosen = self.get("/next", peek=True)["event"]
        assert chosen["id"] in filter(model.ready, model.events) if chosen else not any(map(model.ready, model.events))
        for name, memory in list(model.memories.items())[-4:]:
            for stage in "keyword", "vector":
                found = self.get("/search", q=memory.text, type="memory", without=stage, limit=100, peek=True)
                hits = [hit["id"] for hit in found["hits"]]
                assert not self.stale(hits)
                assert name in hits or not memory.current

    def check_pack(self, name):
        model = self.model
        pack = self.get("/recall", task=name, budget=20_000, peek=True)
        decided = {model.newest(model.events[other].outcome) for other in model.upstream(name)} - {None}
        assert pack["event"] == name and decided <= set(section(pack, "decisions"))
        assert not self.stale(item["id"] for item in pack["items"])
        assert not [m.text for m in model.memories.values() if m.forgotten and m.text in pack["text"]]
        self.service.seen["decisions in a pack"] += len(decided)

    def stale(self, ids):
        return [name for name in ids if name in self.model.memories and not self.model.memories[name].current]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["embedded", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_the_service_agrees_with_a_plain_model(backend, tmp_path, request):
    options = {"database_url": request.getfixturevalue("database_url")} if backend == "postgres" else {}
    with Service(tmp_path / "data", **options) as service:
        run_state_machine_as_test(lambda: Machine(service), settings=SETTINGS)
    refusable = ["add", "depend", "claim", "done", "abandon", "split", "supersede", "replace"]
    others = ["undepend", "reopen", "remember", "forget", "decisions in a pack"]
    assert {*refusable, *(f"{action} refused" for action in refusable[1:]), *others} <= set(+service.seen)
    assert service.seen["restart"] >= 3

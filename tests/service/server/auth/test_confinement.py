"""A token for `shop` gets the same answers from a store that also holds `zanzibar` as from one that does not."""

import itertools
import json
import re
from contextlib import ExitStack
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from support.api import Api
from support.history import History
from support.team_server import holder, team_server

from treering.errors import Conflict, Forbidden
from treering.graph import transaction
from treering.graph.access_filter import FilteredReader
from treering.graph.callers import Caller, acting_as
from treering.graph.state import State
from treering.service.server.auth import policy

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
MARKERS = re.compile("zanzibar|quokka|marzipan|Wendeline|[em]9{8}", re.IGNORECASE)
EVENT, MEMORY = "e999999990001", "m999999990001"
LESSON = "Always pin the payment SDK, because minor releases break webhooks."
CHAT = [{"role": "user", "content": "From now on, always keep receipts as PDF files.", "timestamp": NOW.isoformat()}]
RULES_IMPORT = "i0a4fef57"  # the id of an import of AGENTS.md
OWNERS = re.compile(r"\w+ /(projects/|tokens|notes|watches|doctor|backup|distiller)")


class Ids:
    """In place of random ids: each project counts for itself, so that one does not shift another's."""

    def __init__(self):
        self.start = 0
        self._counters = {}

    def __call__(self, letter):
        return f"{letter}{self.start + next(self._counters.setdefault((letter, self.start), itertools.count(1))):012d}"


def fill_shop(owner):
    owner.post("/projects", name="shop", goal="Sell tea online")
    database = owner.add("Choose the database", ref="T-1")
    owner.done(database, "PostgreSQL, because orders need transactions", rejected=["MongoDB: no joins"])
    owner.add("Build the checkout", database)
    owner.add("Send receipts", "Build the checkout")
    owner.remember("Payments go through Stripe. See [[Salary bands]].", heading="Payments", author="Ada", ref="pay")
    owner.remember(LESSON, kind="lesson")
    owner.remember("The staging database listens on port 5432.")
    owner.remember("The staging database listens on port 6543.")
    owner.remember("Commit messages are in English.", project="global", priority="P0", heading="Language")
    owner.add("Renew the domain", project="global")


def fill_other(owner):
    other = Api(owner.app, owner.http, "zanzibar")
    owner.post("/projects", name="zanzibar", goal="Pay the quokka")
    first = other.add("Marzipan payroll", ref="SECRET-1")
    other.done(other.add("Choose the database", ref="T-1"), "Quokka DB, because payments need marzipan")
    asking = other.add("Build the checkout", description="For the quokka")
    other.post(f"/events/{asking}/feedback", feedback={"result": "question", "question": "Which marzipan?"})
    other.post(f"/events/{other.add('Count the marzipan')}/lease", agent="Wendeline", seconds=3600)
    other.remember("Quokka salaries. See [[Payments]] and [[Language]].", heading="Salary bands", ref="salaries")
    other.remember("Never mention the quokka.", priority="P0")
    other.remember(LESSON, kind="lesson")
    other.remember("Commit messages are not in English.")
    other.remember("The quokka reads all of it.", links=["m000000000003", "m000000000007"])
    other.remember("Marzipan decides the checkout.", kind="decision", about=["e000000000002", "e000000000004"])
    other.remember_all(
        [f"Payments database checkout quokka {n}" for n in range(12)], author="Wendeline Who", thread="t"
    )
    other.remember("支付数据库由 quokka 负责。", files=["pay.py"])
    other.post(
        "/sessions/s1/messages", project="zanzibar", messages=[{"role": "user", "content": "Always feed the quokka."}]
    )
    history = History(other)
    history.commit("Pay the quokka from the payments database", "pay.py", "marzipan.py")
    history.send()
    assert first == EVENT


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    with ExitStack() as stack:
        made = []
        for crowded in (False, True):
            owner = stack.enter_context(team_server(tmp_path_factory.mktemp("world"), clock=lambda: NOW))
            stack.enter_context(patch.object(owner.app.maintenance, "run_tasks"))
            ids = Ids()
            with patch.object(transaction, "new_id", ids):
                fill_shop(owner)
                settle(owner.app)
                if crowded:
                    ids.start = 999999990000
                    fill_other(owner)
                    ids.start = 0
                # Cross-project edges from this side, too.
                targets = {"links": [MEMORY], "about": [EVENT]} if crowded else {}
                owner.remember("Tea ships on Mondays.", **targets)
            made.append(SimpleNamespace(owner=owner, ids=ids, ada=holder(owner, "ada", "shop")))
        yield made


def reads():
    for project, scope in itertools.product((None, "shop", "global"), ("project", "all")):
        where = {"project": project, "scope": scope}
        for text in (
            "payments database",
            "Who pays?",
            "支付数据库",
            "Build the checkout",
            "T-1",
            "SECRET-1",
            "e9",
            "m9",
        ):
            yield "GET /search", {"q": text, **where}
            yield "POST /recall", {"task": text, "explain": True, "budget": 300, **where}
        yield "GET /search", {"q": "database", "superseded": True, "without": "keyword,vector", **where}
        yield "GET /recall", {"task": "Build the checkout", **where}
        yield "GET /recall", {"file": "pay.py", **where}
    yield "GET /recall", {"task": "payments database", "scope": "all", "as_of": "2026-03-03"}
    yield "GET /recall", {"task": EVENT}
    for project in (None, "shop", "global", "zanzibar"):
        for path in ("next", "memories", "events", "garden", "review", "lint", "inbox", "runs", "export", "handoff"):
            yield f"GET /{path}", {"project": project}
        for name in ("Salary", "SECRET-1", "payroll", "e9", "e0", "Choose the database", "T-1", EVENT, MEMORY):
            yield "GET /resolve", {"name": name, "project": project}
        yield "GET /originals/{handle}", {"handle": "0" * 12, "project": project}
        yield "GET /commits/head", {"project": project}
        yield from ((route, {"project": project}) for route in ("GET /imports", "GET /export/file"))
        yield from ((route, {"project": project}) for route in ("GET /activity", "GET /marks"))
        yield "POST /context", {"messages": CHAT, "project": project}
    for key in ("e000000000002", "e000000000004", EVENT, EVENT[:-1], "SECRET-1"):
        yield from ((route, {"id": key}) for route in ("GET /events/{id}", "GET /history/{id}"))
        yield "GET /ui/data/event", {"id": key, "project": "shop"}
        yield "GET /ui/data/commits", {"id": key, "project": "shop"}
    for key in ("m000000000003", "m000000000007", "m000000000008", MEMORY, "salaries"):
        yield from ((route, {"id": key}) for route in ("GET /memories/{id}", "GET /history/{id}"))
        yield "GET /ui/data/memory", {"id": key, "project": "shop"}
        yield "GET /ui/data/link", {"name": key, "project": "shop"}
    yield "GET /ui/data/caller", {}
    for project in ("shop", "zanzibar"):
        yield "GET /ui/data/plan", {"project": project}
        yield "GET /ui/data/memories", {"project": project, "q": "payments"}
        yield "GET /ui/data/memories", {"project": project, "scope": "all"}
        yield "GET /ui/data/files", {"project": project}
        yield "GET /ui/data/file", {"project": project, "path": "pay.py"}
        yield "POST /injections", {"project": project, "session": "s1", "opening": "start", "prompt": "payments?"}
    for path in ("projects", "status", "feedback-schema", "openapi.json", "metrics"):
        yield f"GET /{path}", {}


def writes():
    report = {"feedback": {"result": "blocked", "depends_on": [EVENT]}}
    for project in ("zanzibar", "global", "shop"):
        yield "POST /memories", {"text": "Never mention the salary.", "project": project}
        yield "POST /memories/batch", {"memories": [{"text": LESSON, "project": project}]}
        yield "POST /events", {"title": "Build the checkout", "project": project}
        yield "POST /events/batch", {"events": [{"title": "Build the checkout", "project": project}]}
        yield "POST /plan", {"text": "- Pack the tea\n- Ship the tea", "project": project}
        yield "POST /projects", {"name": project, "goal": "Sell more tea"}
        yield "POST /import", {"project": project, "files": [{"name": "AGENTS.md", "text": "- Use tabs in Makefiles."}]}
        yield "POST /sessions/{id:path}/messages", {"id": "s1", "project": project, "messages": CHAT}
        yield "POST /imports/{id}/undo", {"id": RULES_IMPORT, "project": project}
        yield "POST /sync", {"project": project}
        yield "POST /sync/file", {"project": project, "file": ""}
        yield "POST /branches", {"project": project, "ended": [{"name": "spike", "fate": "merged"}]}
        head = {"repository": "r", "head": "a" * 40, "depth": 1, "commits": ["a" * 40], "tree": ["pay.py"]}
        yield "POST /commits/head", {"project": project, **head}
        commit = {"hash": "a" * 40, "time": NOW.isoformat(), "message": "Take payments by card"}
        yield "POST /commits", {"project": project, "commits": [commit]}
        yield "POST /lint/fix", {"project": project}
        for key, spelt in itertools.product((MEMORY, "m999999990002"), (str, lambda key: f"\\u006d{key[1:]}")):
            record = {"type": "memory", "id": "ID", "project": project, "text": "Mine", "created_at": NOW.isoformat()}
            text = '{"treering": "export", "version": 1}\n' + json.dumps(record).replace("ID", spelt(key))
            yield "POST /import", {"project": "shop", "files": [{"name": "export.jsonl", "text": text}]}
            yield "POST /import/file", {"project": "shop", "file": text.replace("Mine", "Mine too")}
    yield "POST /memories", {"text": "Linked", "project": "shop", "links": [MEMORY]}
    yield "POST /memories", {"text": "About", "project": "shop", "about": [EVENT]}
    yield "POST /events", {"title": "Waits", "project": "shop", "depends_on": [EVENT]}
    yield "POST /events", {"title": "Part", "project": "shop", "parent": EVENT}
    yield "POST /memories/{id}/supersede", {"id": "m000000000003", "by": MEMORY, "reason": "newer"}
    yield "PUT /events/{id}/dependencies/{other}", {"id": "e000000000003", "other": EVENT}
    yield "POST /feedback-check", {"event": "e000000000002", **report}
    for key in (EVENT, "SECRET-1", "e000000000004", "e000000000002"):
        for verb in ("DELETE", "PUT"):
            yield f"{verb} /events/{{id}}/dependencies/{{other}}", {"id": key, "other": "e000000000001"}
        yield "PATCH /events/{id}", {"id": key, "priority": 1}
        for action, body in (
            ("renew", {"lease": "none"}),
            ("release", {"lease": "none"}),
            ("claim", {"agent": "a"}),
            ("lease", {"agent": "b"}),
            ("feedback", {"feedback": {"result": "question", "question": "Which card types?"}}),
            ("answer", {"answer": "All of them"}),
            ("done", {"outcome": "A single page, for speed"}),
            ("reopen", {}),
            ("defer", {"reason": "After the launch"}),
            ("split", {"into": ["Draw the form"]}),
            ("abandon", {"reason": "We sell by phone"}),
        ):
            yield f"POST /events/{{id}}/{action}", {"id": key, **body}
        yield "DELETE /events/{id}", {"id": key}
    yield "POST /review", {"keep": "m000000000006"}
    yield "POST /review/undo", {"memory": "m000000000006"}
    yield "POST /review", {"keep": "m000000000006"}
    for key in (MEMORY, "salaries", "m000000000007", "m000000000004", "m000000000003"):
        yield "POST /review", {"keep": key}
        yield "POST /review/undo", {"memory": key}
        yield "POST /proposals/{id}", {"id": key}
        yield from (("PUT /marks/{id}", {"id": key, "mark": mark}) for mark in ("noisy", "wrong"))
        yield from ((route, {"id": key}) for route in ("POST /memories/{id}/undo", "DELETE /marks/{id}"))
        yield "PATCH /memories/{id}", {"id": key, "tags": ["seen"]}
        yield from ((f"POST /memories/{{id}}/{act}", {"id": key}) for act in ("use", "confirm", "restore", "promote"))
        yield "POST /memories/{id}/supersede", {"id": key, "text": f"Payments go by bank {key[-1]}.", "reason": "fees"}
        yield "POST /forget", {"id": key}
        yield "DELETE /memories/{id}", {"id": key}
    yield "POST /forget", {"since": "2000-01-01"}


def settle(app):
    """In place of the service's timer, which would write the bookkeeping down at another point in each store."""
    app.lifecycle.flush()
    app.linker.flush()


def call(world, route, given):
    method, template = route.split()
    fields = {name: value for name, value in given.items() if value is not None}
    path = re.sub(r"\{(\w+)[^}]*\}", lambda name: fields.pop(name[1]), template)
    sent = {"json" if method[0] == "P" else "params": fields}
    if path.endswith("/file") and method == "POST":
        sent = {"content": fields.pop("file"), "params": fields}
    with patch.object(transaction, "new_id", world.ids):
        response = world.ada.http.request(method, path, **sent)
    settle(world.owner.app)
    assert response.status_code < 500, (route, given, response.text)
    return response


def values(text, **options):
    return [json.loads(line, **options) for line in text.splitlines()]


def rounded(text):
    return values(text, parse_float=lambda number: pytest.approx(float(number), abs=0.002))


def compare(worlds, calls):
    """Returns the routes that were refused every time."""
    granted = {}
    for route, given in calls:
        alone, crowded = (call(world, route, given) for world in worlds)
        sent = {found.lower() for found in MARKERS.findall(json.dumps(given))}
        assert {found.lower() for found in MARKERS.findall(crowded.text)} <= sent, (route, given, crowded.text)
        assert (crowded.status_code, values(crowded.text)) == (alone.status_code, rounded(alone.text)), (route, given)
        granted[route] = granted.get(route) or crowded.is_success
    return {route for route, ever in granted.items() if not ever}


def test_every_route_is_classified_and_tried(worlds):
    app = worlds[0].owner.http.app
    routes = {f"{method} {route.path}" for route in app.routes for method in route.methods - {"HEAD"}}
    assert {route for route in routes if not OWNERS.match(route)} == set(policy.PERMISSIONS)
    guarded = {route for route, permission in policy.PERMISSIONS.items() if permission is not policy.Permission.NONE}
    assert guarded - {route for route, _ in (*reads(), *writes())} == {"POST /mcp"}
    for method, path in (route.split() for route in routes if OWNERS.match(route)):
        holder(worlds[0].owner, "admin").refused(403, method, path)


def test_the_owner_does_see_the_other_project_through_the_shop(worlds):
    owner = worlds[1].owner
    assert MARKERS.search(str(owner.get("/memories/m000000000003")["backlinks"]))
    assert MARKERS.search(owner.recall("Build the checkout", peek=True)["text"])
    assert MARKERS.search(str(owner.get("/review", project="shop")["promotions"]))
    # So no event can wait for one that its token cannot see.
    owner.refused(422, "PUT", f"/events/e000000000003/dependencies/{EVENT}")
    owner.refused(422, "PATCH", "/events/e000000000003", {"parent": EVENT})


@pytest.mark.slow
def test_another_project_changes_no_answer_and_is_not_changed(worlds):
    def others():
        whole = worlds[1].owner.app.store.state
        words = [(m.id, m.text, m.tags, whole.is_current(m.id)) for m in whole.memories_in("zanzibar")]
        return words, whole.events_in("zanzibar"), whole.projects["zanzibar"].goal, whole.memories_in("global")[0].text

    before = others()
    # The owner's questions fill the caches first.
    worlds[1].owner.get("/search", q="payments database", scope="all", peek=True)
    assert compare(worlds, reads()) == {"GET /metrics", "GET /originals/{handle}"}
    never = {route.removesuffix("/file").rpartition("/")[2] for route in compare(worlds, writes())}
    assert never == {"sync", "promote", "renew", "release", "lease", "{id}"}  # the last settles a proposal
    compare(worlds, itertools.islice(reads(), 0, None, 5))
    assert others() == before
    assert MARKERS.search(str(worlds[1].owner.get("/search", q="payments database", scope="all")))


def test_a_session_is_given_only_its_own_project(worlds):
    world = worlds[1]
    world.ada.post("/sessions/s2/messages", project="shop", messages=CHAT, wait=False)
    world.owner.app.spool.drain()
    given = world.ada.post("/injections", project="shop", session="s1", opening="start", prompt="Who pays salaries?")
    assert "English" in given["text"] and not MARKERS.search(str(given))


def test_the_filtered_reader_has_every_look_up_of_the_state():
    public = {name for name in vars(State) if not name.startswith("_")}
    assert public - set(vars(FilteredReader)) == {"last_member", "size"}  # no `Reader` has these


def test_a_transaction_refuses_what_no_route_has_checked(worlds):
    store, ada = worlds[1].owner.app.store, Caller("ada", "1", frozenset({"shop"}))
    changes = [
        lambda tx: tx.project("new"),
        lambda tx: tx.memory(None, project="global", text="Mine"),
        lambda tx: tx.memory(MEMORY, project="shop", text="Mine"),
        lambda tx: tx.memory("m000000000008", project="zanzibar"),
        lambda tx: tx.link("links_to", "m000000000008", "m999999990002"),
        lambda tx: tx.link("supersedes", "m000000000008", "m000000000007"),
    ]
    for change in changes:
        with acting_as(ada), pytest.raises((Forbidden, Conflict)) as refusal, store.transaction("edit") as tx:
            change(tx)
        assert "zanzibar" not in str(refusal.value) or change is changes[3]

import json
import random
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from itertools import combinations_with_replacement, count
from unittest.mock import patch

import pytest
from support.api import Api, running
from support.in_process import run
from support.processes import command_line, git, repository

from treering.errors import StorageError
from treering.service.base import limits
from treering.service.features.sharing import change_files, local_changes
from treering.service.features.sharing.repo_sync import Syncer
from treering.service.features.sharing.sync_plan import SyncPlan
from treering.service.local import shared_folder

SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
NUMBERS = count()


class Clone(Api):
    """A store and a working tree. Each knows the project under a name of its own."""

    def __init__(self, service):
        super().__init__(service.app, service.http, f"clone-{next(NUMBERS)}")
        self.files = {}

    def sync(self, *others):
        for other in others:
            self.files |= other.files
        report = self.post("/sync", project=self.project, files=self.files)
        self.files = {
            name: text for name, text in (self.files | report["write"]).items() if name not in report["remove"]
        }
        return report

    def shared(self):
        found = local_changes.shared_fields(self.app.store.state, self.project, ())
        return {key: values for key, values in found.items() if values}

    def memory(self, memory):
        return self.get(f"/memories/{memory}")

    def holds(self, text):
        home = self.app.home.path
        stored = [self.app.home.journal, *home.glob("sync/*")]
        return any(text in content for content in (*self.files.values(), *(path.read_text() for path in stored)))


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clones")
    with running(folder / "a") as a, running(folder / "b") as b, running(folder / "c") as c:
        yield a, b, c


@pytest.fixture
def pair(services):
    return Clone(services[0]), Clone(services[1])


def meet(a, b):
    """Returns the conflicts, which both must report alike."""
    a.sync(), b.sync()
    one, other = a.sync(b), b.sync(a)
    assert a.shared() == b.shared() and a.files == b.files
    assert one["conflicts"] == other["conflicts"] and not one["problems"] + other["problems"]
    for clone in a, b:
        again = clone.sync()
        assert not (again["write"] or again["remove"] or again["conflicts"] or again["updated"])
    return one["conflicts"]


def test_only_shareable_records_travel(pair):
    a, b = pair
    a.post("/projects", name=a.project, goal="Sell tea", root="/home/ann/shop")
    a.remember("my raw turn", thread="session:1", source="session:1#2")
    a.remember("I like dark themes", project="global")
    fact = a.remember("价格以分为单位存储", source="session:1#2", files=["src/a.py", "/etc/hosts"])
    a.post(f"/memories/{fact}/use")
    meet(a, b)
    for private in (
        "raw turn",
        "dark themes",
        "session:",
        "/home/ann",
        "/etc/hosts",
        "confidence",
        "used_at",
        a.project,
    ):
        assert private not in "".join(a.files.values())
    assert b.search("价格") == [fact] and b.app.store.state.projects[b.project].goal == "Sell tea"
    assert a.memory(fact)["source"] == "session:1#2" and b.memory(fact)["files"] == ["src/a.py"]
    a.refused(422, "POST", "/sync", {"project": "global"})


def test_edits_made_apart_have_one_winner_and_lose_nothing(pair):
    a, b = pair
    event = a.add("Checkout")
    meet(a, b)
    a.ok("PATCH", f"/events/{event}", {"title": "Checkout by card", "priority": 0})
    b.ok("PATCH", f"/events/{event}", {"title": "Checkout by invoice"})
    assert [conflict["kind"] for conflict in meet(a, b)] == ["edit"]
    assert (a.event(event)["title"], b.event(event)["priority"]) == ("Checkout by invoice", 0)
    assert all("by card" in json.dumps(clone.get(f"/history/{event}")) for clone in pair)
    a.ok("PATCH", f"/events/{event}", {"title": "Checkout"})
    assert not meet(a, b) and b.event(event)["title"] == "Checkout"


def test_an_event_that_was_finished_twice_keeps_the_constraints_of_one_report(pair):
    a, b = pair
    event = a.add("Choose a database")
    meet(a, b)
    a.done(event, "Use MySQL", constraints=["InnoDB only"], rejected=["Postgres: nobody knows it"])
    b.done(event, "Use Postgres", constraints=["Version 16"], rejected=["MySQL: no partial indexes"])
    meet(a, b)
    for view in a.event(event), b.event(event):
        assert (view["outcome"], view["constraints"]) == ("Use Postgres", ["Version 16"])
        assert view["rejected"] == ["MySQL: no partial indexes"]


# Each is a request about an event or a memory, and the field that it leaves changed.
EVENT_CHANGES = [
    ("PATCH", "", lambda word: {"title": word}, "title"),
    ("PATCH", "", lambda word: {"acceptance": [word]}, "acceptance"),
    ("POST", "/claim", lambda word: {"agent": word}, "status"),
    ("POST", "/done", lambda word: {"outcome": word}, "outcome"),
    ("POST", "/abandon", lambda word: {"reason": word}, "status"),
]
MEMORY_CHANGES = [
    ("PATCH", "", lambda word: {"priority": "P0"}, "priority"),
    ("PATCH", "", lambda word: {"tags": [word]}, "tags"),
    ("POST", "/supersede", lambda word: {"text": word, "reason": "it changed"}, "text"),
]


def test_of_any_two_changes_made_apart_both_hold_or_a_conflict_is_reported(pair):
    def newest(clone, path):
        view = clone.get(path)
        return newest(clone, f"/memories/{view['superseded_by']}") if view.get("superseded_by") else view

    a, dice, cases = pair[0], random.Random(1), []
    for kind, changes, make in ("events", EVENT_CHANGES, a.add), ("memories", MEMORY_CHANGES, a.remember):
        for two in combinations_with_replacement(changes, 2):
            cases.append((f"/{kind}/{make(f'{dice.getrandbits(64):x}')}", dice.sample(two, 2), []))
    meet(*pair)
    for path, two, wanted in cases:
        for clone, (method, action, body, field) in zip(pair, two, strict=True):
            clone.ok(method, path + action, body(f"{dice.getrandbits(64):x}"))
            wanted.append((field, newest(clone, path)[field]))
    reported = {key for conflict in meet(*pair) for key in conflict["ids"]}
    for path, two, wanted in cases:
        both_hold = all(newest(clone, path)[field] == value for clone in pair for field, value in wanted)
        are_rival_claims = two[0][1] == two[1][1] in ("/claim", "/abandon")
        assert (path.rpartition("/")[2] in reported) == (are_rival_claims or not both_hold), wanted


def test_what_the_merge_breaks_is_resolved_alike_and_reported(pair):
    a, b = pair
    x, y, p, q, work = (a.add(title) for title in "xypqw")
    old, left, right = a.remember_all(["Use MySQL", "Tabs in Go", "Deploy on Fridays"])
    meet(a, b)
    versions, outcomes = [], []
    for clone, order in (a, 1), (b, -1):
        clone.ok("PUT", "/events/{}/dependencies/{}".format(*(x, y)[::order]))
        clone.ok("PATCH", f"/events/{(p, q)[::order][0]}", {"parent": (p, q)[::order][1]})
        clone.post(f"/memories/{(left, right)[::order][0]}/supersede", by=(left, right)[::order][1], reason="better")
        versions.append(clone.supersede(old, f"Use Postgres {16 + order}", "JSON"))
        outcomes.append(clone.done(work, f"Chose plan {order}"))
    assert sorted(each["kind"] for each in meet(a, b)) == ["cycle", "cycle", "cycle", "outcome", "supersession"]
    assert (b.event(x)["depends_on"], b.event(y)["depends_on"]) == ([y], [])
    assert a.memory(versions[0])["superseded_by"] == versions[1]
    assert a.event(work)["outcome_id"] == b.memory(outcomes[0])["superseded_by"] == outcomes[1]


def test_forget_travels_and_an_old_checkout_neither_deletes_nor_revives(pair):
    a, b = pair
    first = a.remember("The vault is behind the painting")
    second = a.supersede(first, "The vault has moved", "the painting was sold")
    meet(a, b)
    before = dict(b.files)
    later = a.remember("Ship on Mondays")
    a.ok("DELETE", f"/memories/{first}")
    assert "painting" not in "".join(path.read_text() for path in a.app.home.path.glob("sync/*"))
    meet(a, b)
    b.files = before
    b.sync()
    assert not a.holds("painting") and not b.holds("painting")
    assert b.memory(later)["current"] and b.memory(second)["current"] and a.files == b.files


@pytest.mark.parametrize("is_synced", [True, False])
def test_a_forget_that_meets_an_edit_wins_and_is_a_conflict(pair, is_synced):
    a, b = pair
    fact, replaced, untouched = a.remember_all(["The vault code is 4417", "Ada is paid 9100", "The alarm is 5523"])
    event = a.add("Dismiss Mallory")
    a.sync()
    a.ok("PATCH", f"/memories/{untouched}", {"priority": "P2"})
    meet(a, b)
    b.ok("PATCH", f"/memories/{fact}", {"priority": "P0", "tags": ["strongroom"]})
    b.post(f"/events/{event}/done", outcome="Mallory left on Friday")
    newer = b.supersede(replaced, "Pay is in the HR system", "moved")
    if is_synced:
        b.sync()
    for key in fact, replaced, untouched:
        a.ok("DELETE", f"/memories/{key}")
    a.ok("DELETE", f"/events/{event}")
    assert not a.sync()["conflicts"]

    conflicts = {each["ids"][0]: each["message"] for each in b.sync(a)["conflicts"]}

    assert conflicts.keys() == {fact, replaced, event}
    assert "erased: priority, tags" in conflicts[fact] and "status and result" in conflicts[event]
    assert newer in conflicts[replaced]
    assert [each["ids"][0] for each in a.sync(b)["conflicts"]] == [replaced]
    assert not meet(a, b) and a.memory(newer)["current"]
    for text in "vault code", "Mallory", "strongroom", "is paid":
        assert not (a.holds(text) or b.holds(text))


@pytest.mark.parametrize("chosen", [["yarn"], ["bun"], ["bun", "yarn"]])
def test_two_edits_of_an_imported_rule_end_as_the_file_was_merged(pair, chosen):
    def load(clone, *tools):
        text = "".join(f"- Use {tool} for installs\n" for tool in tools)
        clone.post("/import", project=clone.project, files=[{"name": "CLAUDE.md", "text": text}])

    a, b = pair
    load(a, "pnpm")
    meet(a, b)
    load(a, "yarn"), load(b, "bun")
    assert [conflict["kind"] for conflict in meet(a, b)] == ["supersession"]
    load(a, *chosen)
    meet(a, b)
    load(b, *chosen)
    for clone in pair:
        memories = clone.get("/memories", project=clone.project)["memories"]
        assert sorted(memory["text"].split()[1] for memory in memories if memory["current"]) == chosen


def test_whoever_forgot_hears_of_an_edit_that_arrives_later(pair):
    a, b = pair
    fact = a.remember("The safe is in the cellar")
    meet(a, b)
    b.ok("PATCH", f"/memories/{fact}", {"kind": "lesson"})
    a.ok("DELETE", f"/memories/{fact}")
    a.sync(), b.sync()
    old_checkout = dict(b.files)
    assert [each["ids"] for each in a.sync(b)["conflicts"]] == [[fact]]
    a.files |= old_checkout
    assert not a.sync()["conflicts"]


def test_files_from_the_repository_are_not_trusted(pair):
    a, b = pair
    good, damaged = a.remember_all(["Prices are in cents", "Orders are never deleted"])
    a.sync()
    b.files = {
        name: text[:90] if damaged in name else "\ufeff" + json.dumps(json.loads(text), indent=1).replace("\n", "\r\n")
        for name, text in a.files.items()
    }
    foreign = b.remember("I use vim", project="global")
    made = {"created_at": "2026-01-01T00:00:00Z", "text": "x"}
    for key, values in (
        ("m000000000001", made | {"text": f"The token is {SECRET}"}),
        ("m000000000002", made | {"project": "global"}),
        ("m000000000003", made | {"files": ["../../.ssh/config"]}),
        ("m000000000004", made | {"kind": []}),
        (foreign, {"forgotten": True, "created_at": made["created_at"]}),
    ):
        body = change_files._body(key, datetime.now(UTC), (), values)
        b.files[f"{key[-2:]}/{key}.{change_files.digest_of(body)}.json"] = json.dumps(body)
    report = b.sync()
    assert (report["created"], len(report["problems"]), report["write"]) == (2, 5, {})
    assert b.memory(good)["text"] == "Prices are in cents" and b.memory(foreign)["text"] == "I use vim"
    b.files = {}
    assert not b.holds(SECRET)


def act(clone, dice):
    state = clone.app.store.state
    events = sorted(state.events_in(clone.project), key=lambda node: node.created_at)
    memories = sorted(state.memories_in(clone.project), key=lambda node: node.created_at)
    if len(events) < 4 or len(memories) < 3:
        clone.add(f"Task {dice.random()}")
        clone.remember(f"Fact {dice.random()}")
        return
    (e, f), (m, n) = ([node.id for node in dice.sample(nodes, 2)] for nodes in (events, memories))
    word = str(dice.randrange(1000))
    method, path, body = dice.choice(
        [
            *2 * [("PUT", f"/events/{e}/dependencies/{f}", None)],
            ("DELETE", f"/events/{e}/dependencies/{f}", None),
            ("PATCH", f"/events/{e}", {"parent": dice.choice([f, f, None])}),
            ("PATCH", f"/events/{e}", {"title": word, "tags": [word]}),
            ("POST", f"/events/{e}/claim", {"agent": word}),
            ("POST", f"/events/{e}/done", {"outcome": word}),
            ("POST", f"/events/{e}/abandon", {"reason": word}),
            ("POST", f"/events/{e}/reopen", {}),
            ("POST", f"/events/{e}/split", {"into": [word]}),
            ("POST", f"/memories/{m}/supersede", {"text": word, "reason": word}),
            ("POST", f"/memories/{m}/supersede", {"by": n, "reason": word}),
            ("POST", f"/memories/{m}/restore", None),
            ("POST", "/memories", {"text": word, "project": clone.project, "about": [e], "links": [m]}),
            ("DELETE", dice.choice([f"/memories/{m}", f"/events/{e}"]), None),
        ]
    )
    assert clone.http.request(method, path, json=body).status_code < 500


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_three_clones_converge_whatever_they_did(services, seed):
    dice, clones = random.Random(seed), [Clone(service) for service in services]
    for _ in range(4):
        act(clones[0], dice)
    clones[0].sync()
    for clone in clones:
        clone.sync(clones[0])
    for _ in range(70):
        clone = dice.choice(clones)
        act(clone, dice)
        if dice.random() < 0.25:
            assert not clone.sync(*dice.sample(clones, dice.randrange(2)))["problems"]
    for clone in clones:
        clone.sync()
    for clone in 2 * dice.sample(clones, 3):
        assert not clone.sync(*clones)["problems"]
    for clone in clones:
        assert clone.shared() == clones[0].shared() and clone.files == clones[0].files
        position = clone.app.store.state.events.copy()
        assert not clone.sync()["write"] and position == clone.app.store.state.events
        for relation in ("depends_on", "part_of", "supersedes"):
            assert clone.app.store.graph.pairs(relation) == set(clone.app.store.state.pairs(relation))


@pytest.mark.slow
def test_real_clones_merge_and_rebase_without_conflicts(tmp_path):
    def share(cli):
        report = cli.json("sync")
        git(cli.cwd, "add", "--all")
        git(cli.cwd, "commit", "--allow-empty", "--message", "Share memory")
        return report

    with command_line(tmp_path / "one") as a, command_line(tmp_path / "two") as b:
        a = a.inside(repository(tmp_path / "shop"))
        event = a.json("add", "Checkout")["id"]
        leak = a.json("remember", "The door code is under the mat")["id"]
        share(a)
        git(tmp_path, "clone", a.cwd, "copy")
        b = b.inside(tmp_path / "copy").using(TREERING_PROJECT="another-name")
        assert share(b)["created"] == 2
        for cli, title in (a, "Pay by card"), (b, "Pay by invoice"):
            cli.text("edit", event, "--title", title)
            cli.text("forget", leak, "--yes")
            cli.text("remember", f"{title} needs a receipt")
            assert "git's history" in share(cli)["warnings"][0]
        git(b.cwd, "branch", "apart")
        git(b.cwd, "pull", "--rebase")
        git(a.cwd, "pull", "--no-rebase", "--no-edit", b.cwd, "apart")
        reports = [cli.json("sync") for cli in (a, b)]
        assert reports[0]["conflicts"] == reports[1]["conflicts"] != []
        for cli, report in zip((a, b), reports, strict=True):
            assert (report["created"], report["written"], report["removed"]) == (1, [], [])
            assert "Pay by invoice" in cli.text("show", event)
            assert not any("door code" in path.read_text() for path in cli.cwd.glob(".treering/*/*"))
        a.text("export", "all.jsonl")
        assert (a.cwd / "all.jsonl").read_text().startswith('{"treering":"export"')


def test_a_large_arrival_that_breaks_off_is_completed_and_not_sent_back(pair, monkeypatch):
    a, b = pair
    event = a.add("Checkout")
    facts = a.remember_all([f"Fact {number} of many" for number in range(7)], about=[event], files=["a.py"])
    a.supersede(facts[0], "A newer fact", "it changed")
    a.sync()
    monkeypatch.setattr(limits, "PIECE_RECORDS", 2)
    with patch.object(SyncPlan, "apply", side_effect=StorageError("The disk is full.")):
        assert b.http.post("/sync", json={"project": b.project, "files": a.files}).status_code == 507
    assert b.shared().keys() == set(facts[1:])
    assert not b.sync(a)["write"] and a.shared() == b.shared() and not meet(a, b)


def test_an_edit_made_while_a_sync_plans_is_kept_and_shared(pair):
    a, b = pair
    event = a.add("Checkout")
    meet(a, b)
    a.ok("PATCH", f"/events/{event}", {"title": "Theirs"})
    a.sync()
    plan = Syncer._plan

    def then_edit(*arguments):
        made = plan(*arguments)
        with b.app.store.transaction("edit") as tx:
            tx.event(event, title="Ours")
        return made

    with patch.object(Syncer, "_plan", then_edit):
        assert b.sync(a)["conflicts"]
    a.sync(b)
    assert a.event(event)["title"] == b.event(event)["title"] == "Ours"


def test_the_command_reads_only_new_files_and_has_no_limit(pair, tmp_path, monkeypatch):
    a, b = pair
    a.remember_all([f"Fact {number} of a folder" for number in range(6)])
    monkeypatch.chdir(repository(tmp_path / "shop"))
    monkeypatch.setenv("TREERING_HOME", str(tmp_path))
    monkeypatch.setattr(limits, "BODY_BYTES", 500)
    monkeypatch.setattr(shared_folder, "_COARSEST_SECONDS", 0)

    def read_by(clone, *, fails=False):
        time.sleep(0.02)  # a file's times come from a coarser clock
        outcome = pytest.raises(SystemExit) if fails else nullcontext()
        with patch.object(shared_folder, "_text", wraps=shared_folder._text) as text, outcome:
            assert not run(Api(clone.app, clone.http, a.project), "sync").code
        return text.call_count

    assert [read_by(a), read_by(a), read_by(a)] == [0, 6, 0]
    assert read_by(b) == len(b.app.store.state.memories_in(a.project)) == 6
    next(tmp_path.glob("shop/.treering/*/*")).write_text("{}")
    assert [read_by(a, fails=True), read_by(a, fails=True)] == [1, 1]
    assert a.http.post("/sync/file", params={"project": a.project}, content='["a", null]\n[1]').status_code == 409
    assert "Line 1" in a.http.post("/sync/file", params={"project": a.project}, content="[1]").text


def test_a_deferral_and_its_end_travel(pair):
    a, b = pair
    event = a.add("Add dark mode")
    deferred = a.post(f"/events/{event}/defer", until="2099-01-02", reason="After the launch")["deferred"]
    meet(a, b)
    assert (b.event(event)["deferred"], b.sync()["write"]) == (deferred, {})
    b.post(f"/events/{event}/reopen")
    assert meet(a, b) == [] and a.event(event)["ready"]


def test_finding_what_to_share_reads_nothing_of_another_project(api, monkeypatch):
    own, other = api.remember("Tea ships on Mondays."), api.remember("Mugs ship daily.", project=f"{api.project}-mugs")
    state, asked = api.app.store.state, set()
    find_node = state.find_node
    monkeypatch.setattr(state, "find_node", lambda key: asked.add(key) or find_node(key))
    assert own in local_changes.shared_fields(state, api.project, ())
    assert own in asked and other not in asked

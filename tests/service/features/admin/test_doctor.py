"""`treering doctor`, on copies of one small store that are damaged in turn."""

import errno
import json
import shutil
import stat
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.api import running
from support.processes import Cli, command_line

from treering.errors import StorageError
from treering.graph.embedded.high_water_mark import mark_path
from treering.graph.embedded.journal import FileJournal, encode_line, parse_line
from treering.graph.model import now
from treering.service.base.home import Home
from treering.service.features.admin import folder_checks, invariants
from treering.service.features.admin.doctor import doctor
from treering.service.features.admin.journal_scan import scan_home
from treering.service.features.admin.placeholders import PLACEHOLDER_TEXT
from treering.service.features.admin.salvage import salvage


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("sound") / "data")
    with running(home.path) as api:
        pick = api.add("Choose a payment provider")
        hooks = api.add("Handle payment webhooks", pick)
        old = api.remember("We charge through PayPal")
        new = api.supersede(old, "We charge through Stripe", "the sandbox was down")
        outcome = api.done(pick, "A hosted checkout, since it keeps cards away from us")
        secret = api.remember("The zanzibar warehouse is closing")
        api.ok("DELETE", f"/memories/{secret}")
        tea = api.remember("绿茶要用八十度的水冲泡，不要用开水，否则会发苦")
        api.post(f"/events/{pick}/reopen", reason="the fees went up")
        last = api.remember("Prices are stored as integer cents")
        api.post("/notes", project="shop")
        shared = api.post("/sync", project="shop", files={})["write"]
    ids = {"pick": pick, "hooks": hooks, "old": old, "new": new, "outcome": outcome, "secret": secret}
    return SimpleNamespace(home=home, shared=shared, tea=tea, last=last, **ids)


@pytest.fixture
def home(sound, tmp_path):
    return Home(shutil.copytree(sound.home.path, tmp_path / "data"))


def having(status, findings):
    return {finding.check for finding in findings if finding.status == status}


def losses(findings):
    return "\n".join(line for finding in findings for line in finding.lost)


def contents(home):
    return {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file() and path.suffix != ".lock"}


def spoil(home, words, change=lambda line: b"x" + line[1:]):
    """Changes the first line that has these words, in the file itself."""
    lines = home.journal.read_bytes().splitlines(keepends=True)
    at = next(at for at, line in enumerate(lines) if words.encode() in line)
    lines[at] = change(lines[at])
    home.journal.write_bytes(b"".join(lines))
    return at


def test_a_sound_store_is_left_alone(home):
    journal = home.journal.read_bytes()
    assert {finding.status for finding in doctor(home, "fix")} <= {"ok", "note"}
    assert home.journal.read_bytes() == journal and not home.aside.exists()


@pytest.mark.real_model
def test_a_check_changes_nothing_and_a_plain_run_repairs_what_loses_nothing(home, sound):
    (home.kuzu / "graph.kuzu").write_bytes(b"cut")
    shutil.rmtree(home.lance)
    with home.journal.open("ab") as file:
        file.write(b'0badc0de {"seq":99,"at"')
    home.journal.chmod(0o644)
    home.path.chmod(0o755)
    faulty, before = {"permissions", "journal", "graph", "vectors"}, contents(home)
    assert having("problem", doctor(home, "check")) == faulty
    assert contents(home) == before and stat.S_IMODE(home.path.stat().st_mode) == 0o755

    found = doctor(home)
    assert (having("repaired", found), having("problem", found), losses(found)) == (faulty, set(), "")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (home.path, home.journal)] == [0o700, 0o600]
    with running(home.path) as api:
        assert api.get("/status")["notices"] == []
        assert api.search("how hot is the water for green tea")[0] == sound.tea


def test_a_folder_with_other_uses_keeps_its_permissions(home):
    (home.path / "thesis.tex").touch()
    for path in home.path, home.notes:
        path.chmod(0o755)
    assert folder_checks.check_permissions(home, "repair").status == "repaired"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (home.path, home.notes)] == [0o755, 0o700]


def test_wrong_settings_a_missing_model_and_a_full_disk_are_named(home, monkeypatch, tmp_path):
    home.config.write_text("decay_p1 = 7\n")
    found = doctor(home)
    assert (having("problem", found), having("skipped", found)) == ({"config"}, {"model", "vectors"})
    home.config.write_text(f'model = "{tmp_path / "model"}"\nruntime = "torch"\n')
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**20))
    assert having("problem", doctor(home)) == {"model", "space"}


def test_a_damaged_record_is_given_up_only_on_request_and_forget_reaches_the_copy(home, sound):
    number = spoil(home, "绿茶", lambda line: line.replace("苦".encode(), "甜".encode()))
    damaged = home.journal.read_bytes()
    (problem,) = [finding for finding in doctor(home) if finding.status == "problem"]
    assert f"line {number + 1} fails its checksum" in problem.detail and "--fix" in problem.fix
    assert home.journal.read_bytes() == damaged

    found = doctor(home, "fix")
    assert having("problem", found) == set()
    assert f"Record {number} is lost" in losses(found) and f"{sound.tea} is lost: “绿茶要用" in losses(found)
    (kept,) = home.aside.iterdir()
    assert (kept / "journal.jsonl").read_bytes() == damaged
    with running(home.path) as api:
        api.post("/notes", project="shop")
        assert {m["id"] for m in api.get("/memories")["memories"]} == {sound.old, sound.new, sound.outcome, sound.last}
        for memory in api.remember("绿茶要用八十度的水冲泡，不要用开水，否则会发苦"), sound.last:
            api.ok("DELETE", f"/memories/{memory}")
    everything = b"".join(contents(home).values())
    assert "八十度".encode() not in everything and b"integer cents" not in everything
    assert b"through Stripe" in (kept / "journal.jsonl").read_bytes()


@pytest.mark.parametrize("source", ["graph", "remains", "none"])
def test_a_superseded_memory_does_not_come_back_in_silence(home, sound, source):
    spoil(home, "through Stripe", *([] if source == "remains" else [lambda line: b"\0" * 200 + b"\n"]))
    if source != "graph":
        shutil.rmtree(home.kuzu)
    said = losses(doctor(home, "fix"))
    state = scan_home(home).state
    if source == "none":
        assert "if it superseded or withdrew a memory, that one is current again" in said
    else:
        assert f"{sound.old} stays superseded" in said
        assert state.newest(sound.old).text == PLACEHOLDER_TEXT


def test_a_sync_brings_a_lost_version_back_and_never_shares_its_placeholder(home, sound):
    spoil(home, "through Stripe")
    doctor(home, "fix")
    with running(home.path) as api:
        report = api.post("/sync", project="shop", files=sound.shared)
        assert (report["write"], report["conflicts"]) == ({}, [])
        memory = api.get(f"/memories/{sound.new}")
        assert (memory["text"], memory["supersedes"][0]["reason"]) == (
            "We charge through Stripe",
            "the sandbox was down",
        )


def test_what_was_forgotten_or_withdrawn_stays_so(home, sound):
    spoil(home, '"forgotten":true', lambda line: b"")
    spoil(home, '"retracted":true')
    said = losses(doctor(home, "fix"))
    state = scan_home(home).state
    assert state.memories[sound.secret].forgotten and not state.is_current(sound.outcome)
    assert sound.secret in said and f"{sound.outcome} stays withdrawn" in said


def test_what_rested_on_a_lost_event_is_repaired(home, sound):
    spoil(home, "Choose a payment provider")
    said = losses(doctor(home, "fix"))
    assert f"The event {sound.pick} is lost" in said and f"“{sound.hooks} depends on {sound.pick}” is dropped" in said
    with running(home.path) as api:
        assert api.event(sound.hooks)["depends_on"] == []
        assert api.get(f"/memories/{sound.outcome}")["event"] is None
        assert "Handle payment webhooks" in api.recall(sound.hooks)["text"]


@pytest.mark.parametrize("left", [None, 0, 4])
@pytest.mark.parametrize("marked", [True, False])
def test_a_journal_that_is_missing_empty_or_short_is_noticed(home, left, marked):
    lines = home.journal.read_bytes().splitlines(keepends=True)
    home.journal.unlink()
    if left is not None:
        home.journal.write_bytes(b"".join(lines[:left]))
    if not marked:  # as the first release leaves a folder
        mark_path(home.journal).unlink()
    before = contents(home)
    (problem,) = [finding for finding in doctor(home) if finding.status == "problem"]
    assert f"but {len(lines) - 1} " in problem.detail and contents(home) == before
    assert f"to {len(lines) - 1} are lost" in "".join(salvage(home).lost)


def test_a_last_record_that_a_start_set_aside_is_still_a_problem(home, sound):
    lines = home.journal.read_bytes().splitlines(keepends=True)
    number = spoil(home, "integer cents")
    home.journal.write_bytes(b"".join([*lines[:number], b"x" + lines[number][1:]]))
    mark_path(home.journal).unlink()
    shutil.rmtree(home.kuzu)
    with closing(FileJournal(home.journal)) as journal:
        list(journal.replay())
    assert having("problem", doctor(home)) == {"journal"}
    found = doctor(home, "fix")
    assert having("problem", found) == set() and f"{sound.last} is lost" in losses(found)


def test_a_journal_of_a_later_format_is_never_touched(home):
    spoil(home, '"format"', lambda line: encode_line(parse_line(line) | {"format": 3}))
    before = contents(home)
    assert [finding.fix for finding in doctor(home, "fix") if finding.status == "problem"] == ["Upgrade Treering."]
    assert contents(home) == before


def test_a_cycle_and_a_dangling_edge_are_found_and_cut(home, sound):
    with closing(FileJournal(home.journal)) as journal:
        list(journal.replay())
        edges = [("depends_on", sound.pick, sound.hooks), ("about", sound.last, "e000000000000")]
        journal.append(
            "link", None, now(), [{"op": "link", "relation": r, "source": s, "target": t} for r, s, t in edges]
        )
    (problem,) = [finding for finding in doctor(home) if finding.status == "problem"]
    assert "cycle" in problem.detail and "e000000000000” lacks an end" in problem.detail
    assert having("problem", doctor(home, "fix")) == set()
    assert len(list(scan_home(home).state.pairs("depends_on"))) == 1


def test_damaged_side_files_are_set_aside_on_request(home):
    (handoff := home.sessions / "shop" / "batons" / "one.json").parent.mkdir(parents=True)
    handoff.write_text('{"project": "sh')
    home.notes_index.write_bytes(b"not a database" * 100)
    assert having("problem", doctor(home)) == {"files"} and handoff.exists()
    assert having("repaired", doctor(home, "fix")) == {"files"}
    assert {path.name for path in home.aside.rglob("*.*")} == {"one.json", "notes.db"}


def test_salvage_gives_a_sound_journal_whatever_the_damage_and_keeps_every_whole_record(sound, tmp_path):
    whole, home = sound.home.journal.read_bytes(), Home(tmp_path)
    cuts = st.tuples(st.integers(0, len(whole)), st.integers(0, 400), st.binary(max_size=3))

    @given(st.lists(cuts, min_size=1, max_size=4))
    def check(damage):
        data = whole
        for start, length, filling in damage:
            data = data[:start] + filling + data[start + length :]
        home.journal.write_bytes(data)
        saved = salvage(home)
        assert saved.kept == sum(line in data for line in whole.splitlines()[1:])
        home.journal.write_bytes(saved.journal)
        found = scan_home(home)
        assert (found.faults, found.torn, invariants.find_violations(found.state)) == ([], False, [])
        assert not found.state.node(sound.secret)

    check()


def test_a_service_checks_and_rebuilds_its_indexes_while_it_answers(home, sound):
    with running(home.path) as api:

        def statuses(mode):
            return {f["check"]: f["status"] for f in api.post("/doctor", mode=mode)["findings"] if f["status"] != "ok"}

        assert statuses("check") == {}
        shutil.rmtree(home.kuzu)
        next(home.lance.rglob("data/*.lance")).write_bytes(b"cut")
        assert statuses("check") == {"graph": "problem", "vectors": "problem"}
        shutil.rmtree(home.lance)  # a damaged table is dropped as soon as it is found
        assert statuses("repair") == {"graph": "repaired", "vectors": "repaired"}
        assert statuses("check") == {}
    assert having("problem", doctor(home, "check")) == set()


def test_a_database_is_checked_through_its_service(tmp_path, database_url):
    with running(tmp_path, database_url) as api:
        api.add("Handle payment webhooks", api.add("Choose a payment provider"))

        def faults(mode):
            return {f["check"]: f["status"] for f in api.post("/doctor", mode=mode)["findings"] if f["status"] != "ok"}

        assert faults("check") == {}
        for table, check in ("edges", "graph"), ("vectors", "vectors"):
            api.app.store.database.run(f"DELETE FROM treering.{table}")
            assert faults("repair") == {check: "repaired"}
            assert faults("check") == {}
        with patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
            assert "No space left" in api.refused(507, "POST", "/doctor", {"mode": "check"})["cause"]
        api.app.store.database.run("DELETE FROM treering.journal WHERE seq = 1")
        assert faults("fix") == {"journal": "problem"}


@pytest.mark.slow
def test_the_command_recovers_everything_from_a_service_that_still_runs(sound, tmp_path):
    with command_line(tmp_path) as cli:
        home = Home(shutil.copytree(sound.home.path, cli.home))
        before = cli.with_service().json("list", "--memories", "--all")["memories"]
        spoil(home, "through Stripe")
        result = cli.run("doctor", "--json")
        report = json.loads(result.out)
        assert (result.code, report["ok"], report["problems"]) == (1, False, 1) and cli.address
        assert "only history is missing" in cli.text("doctor", "--repair") and not cli.address
    state = scan_home(home).state
    assert {m.id: m.text for m in state.memories_in(None)}.items() >= {m["id"]: m["text"] for m in before}.items()
    assert state.supersession(sound.old).reason == "the sandbox was down"
    assert state.newest(sound.old).text == "We charge through Stripe"


@pytest.mark.slow
def test_the_command_refuses_what_makes_no_sense(tmp_path):
    (tmp_path / "file").touch()
    assert Cli(tmp_path / "data", tmp_path).run("doctor", "--check", "--fix").code == 2
    with pytest.raises(StorageError, match="it is a file"):
        doctor(Home(tmp_path / "file"))

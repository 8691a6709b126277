"""The scenarios of `make stress` at their smallest, and that their checks can fail."""

import os
from dataclasses import replace
from random import Random

import pytest

from treering.eval.postgres import scratch_cluster
from treering.eval.stress import concurrent_clients
from treering.eval.stress.__main__ import ON_POSTGRES, SCENARIOS, main
from treering.eval.stress.process import ServiceProcess
from treering.eval.stress.sample_store import copy_sample
from treering.eval.stress.scenario import Findings, StressOptions

TINY = StressOptions(kills=2, seconds=1, clients=8, quick=True)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("stress")


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_service_withstands(name, scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("TREERING_HOME", str(tmp_path / "mine"))
    monkeypatch.setenv("TREERING_RUNTIME", "a setting that would stop every start")
    findings = SCENARIOS[name](scratch / name, TINY)
    assert findings.figures and findings.failures == []
    assert not os.listdir(tmp_path)


@pytest.mark.slow
def test_a_node_withstands_a_crash_of_its_database_and_a_kill(scratch, postgres_programs):
    with scratch_cluster(postgres_programs, synced=False) as cluster:
        findings = ON_POSTGRES["kills"](scratch / "database", replace(TINY, kills=1, cluster=cluster))
    assert findings.figures["kills during a crash of the database"] == "1" and findings.failures == []


@pytest.mark.slow
def test_the_audit_sees_each_kind_of_loss(scratch):
    store, random = copy_sample(scratch / "audit", TINY.seed), Random(0)
    oracle = store.oracle
    with ServiceProcess(store.data) as service:
        assert store.audit(service.started()) == []
        service.delete(f"/memories/{oracle.remember(service, random)['id']}")
        service.post("/memories", text=min(oracle.forgotten))
        service.post(f"/events/{store.task}/reopen")
        service.delete(f"/memories/{store.upstream[0]}")
        faults = " ".join(store.audit(service) + oracle.remnants(store.data))
    for fault in "Lost:", "though refused or forgotten", "The claim of", "upstream", "still in journal.jsonl":
        assert fault in faults


def test_memory_may_grow_with_the_data_and_not_without():
    assert not concurrent_clients.leaks(400, 500, 505, records=10_000)
    assert concurrent_clients.leaks(400, 500, 505, records=100) and concurrent_clients.leaks(
        400, 500, 600, records=10_000
    )


def test_a_failed_check_is_printed_and_ends_the_run_with_an_error(monkeypatch, capsys):
    monkeypatch.setitem(
        SCENARIOS, "kills", lambda folder, options: Findings({"kills": str(options.kills)}, ["Lost: one"])
    )
    assert main(["kills", "--kills", "3"]) == 1
    printed = capsys.readouterr().out
    assert "| kills | kills | 3 |" in printed and "- kills: Lost: one" in printed
